"""The language server, as a separate process, through pygls's own client."""

import asyncio
import sys

from lsprotocol import types
from pygls.lsp.client import LanguageClient

from qnet.diagnostics import Source
from qnet.editor.outline import Outline

GOOD = (
    "world ring(5)\r\n"
    "param depth=2\r\n"
    'question "💡" { target on }; question sees[p in paths(actions, depth)] { when p; target on }\r\n'
    'question sum { target "💡" + sees[[next]] }\r\n'
)


def place(text, line, word):
    start = text.splitlines()[line].index(word)
    return types.Position(line, len(text.splitlines()[line][:start].encode("utf-16-le")) // 2)


async def session(uri):
    client, published = LanguageClient("test", "1"), asyncio.Queue()
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: published.put_nowait(params.diagnostics))
    await client.start_io(sys.executable, "-c", "from qnet.editor.server import serve; serve()")
    document = types.TextDocumentIdentifier(uri)

    async def errors_of(text):
        change = types.TextDocumentContentChangeWholeDocument(text)
        versioned = types.VersionedTextDocumentIdentifier(2, uri)
        client.text_document_did_change(types.DidChangeTextDocumentParams(versioned, [change]))
        return [found for found in await published.get() if found.severity == types.DiagnosticSeverity.Error]

    async def offered(text):
        await errors_of(text)
        end = types.Position(text.count("\n"), len(text.rpartition("\n")[2]))
        return {
            item.label for item in await client.text_document_completion_async(types.CompletionParams(document, end))
        }

    try:
        await client.initialize_async(
            types.InitializeParams(types.ClientCapabilities(), initialization_options={"world": "walk(3)"})
        )
        client.initialized(types.InitializedParams())
        wrong = GOOD.replace("sees[[next]]", "seen[[next]]")
        client.text_document_did_open(types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "qnet", 1, wrong)))
        (error,) = await published.get()
        start = place(wrong, 3, "seen")
        assert error.range == types.Range(start, types.Position(3, start.character + 4))
        assert "did you mean `sees`?" in error.message

        (loop,) = await errors_of("world ring(5)\nquestion v { target on + 2 * v }")
        assert loop.code == "cycle"
        (unknown,) = await errors_of("question q { when left; target onn }")
        assert "did you mean `on`?" in unknown.message
        assert await errors_of(GOOD) == []

        use = place(GOOD, 3, "sees")
        hover = await client.text_document_hover_async(types.HoverParams(document, use))
        assert "sees[[next]]" in hover.contents.value and "`on`" in hover.contents.value
        for at, expected in ((use, "sees"), (place(GOOD, 2, "p; "), "p in")):
            found = await client.text_document_definition_async(types.DefinitionParams(document, at))
            assert found.range.start == place(GOOD, 2, expected)

        options = types.FormattingOptions(2, True)
        (edit,) = await client.text_document_formatting_async(types.DocumentFormattingParams(document, options))
        assert edit.new_text == GOOD.replace("\r", "").replace("=2", " = 2")
        assert edit.range.end == types.Position(4, 0)

        assert {"previous", "depth", "sees", "k", "paths"} <= await offered(GOOD + "question q[k in 1..2] { when pr")
        assert {"when", "target"} <= await offered(GOOD + "question q { when next; ")
        assert "history" in await offered(GOOD + "answers { hi")
        assert await offered(GOOD + "answers { cell ") == {"none", "rnn", "gru", "lstm"}

        client.text_document_did_close(types.DidCloseTextDocumentParams(document))
        assert not await published.get()
    finally:
        await client.shutdown_async(None)
        client.exit(None)
        await client.stop()


def test_a_whole_session(tmp_path):
    asyncio.run(asyncio.wait_for(session((tmp_path / "a file.qnet").as_uri()), 120))


def test_a_file_for_any_world_has_only_its_own_errors():
    text = "question q[a in actions] { when a; target on }\nquestion p { target q[left]; discount 2 }"
    found = Outline(Source("any.qnet", text)).diagnostics()
    assert [(each.severity, each.code) for each in found] == [("note", "skipped"), ("error", "probability")]
