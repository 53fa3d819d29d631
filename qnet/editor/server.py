"""The language server. It translates between the protocol and an Outline."""

import asyncio
import re

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from qnet import __version__
from qnet.diagnostics import Diagnostic, QnetError, Source, Span
from qnet.editor.formatter import format_source
from qnet.editor.outline import Outline
from qnet.language.findings import Findings

_PAUSE_SECONDS = 0.15
_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "note": types.DiagnosticSeverity.Information,
}
_KINDS = {
    "keyword": types.CompletionItemKind.Keyword,
    "setting": types.CompletionItemKind.Property,
    "choice": types.CompletionItemKind.EnumMember,
    "variable": types.CompletionItemKind.Variable,
    "function": types.CompletionItemKind.Function,
}


class _Document:
    """One version of a file. The client counts columns in its own units, usually those of UTF-16."""

    def __init__(self, server: LanguageServer, uri: str, world: str | None) -> None:
        document = server.workspace.get_text_document(uri)
        self.uri, self.units = uri, server.workspace.position_codec.client_num_units
        self.source = Source(document.path, re.sub(r"\r\n?", "\n", document.source))
        self.outline = Outline(self.source, world)

    def offset(self, position: types.Position) -> int:
        lines = self.source.lines
        start, units = sum(len(line) + 1 for line in lines[: position.line]), 0
        for character in lines[position.line] if position.line < len(lines) else "":
            units += self.units(character)
            start += units <= position.character
        return min(start, len(self.source.text))

    def range(self, span: Span) -> types.Range:
        line = self.source.lines[span.line - 1]
        start, end = (self.units(line[: span.column - 1 + length]) for length in (0, span.length))
        return types.Range(types.Position(span.line - 1, start), types.Position(span.line - 1, end))

    def diagnostic(self, found: Diagnostic) -> types.Diagnostic:
        is_here = found.source == self.source
        labels = found.labels if is_here else ()
        message = "\n".join(filter(None, [found.message, *found.notes, found.help]))
        return types.Diagnostic(
            self.range(labels[0].span if labels else Span(1, 1)),
            message if is_here or not found.labels else str(found),
            _SEVERITIES[found.severity],
            found.code,
            source="qnet",
            related_information=[
                types.DiagnosticRelatedInformation(types.Location(self.uri, self.range(label.span)), label.text)
                for label in labels
                if label.text
            ],
        )


def serve() -> None:
    """Answer an editor over standard input and output until it leaves."""
    server = LanguageServer("qnet", __version__, text_document_sync_kind=types.TextDocumentSyncKind.Full)
    documents: dict[str, _Document] = {}

    world: str | None = None

    @server.feature(types.INITIALIZE)
    def initialise(params: types.InitializeParams) -> None:
        nonlocal world
        match params.initialization_options:
            case {"world": str(given)}:
                world = given

    def publish(uri: str, diagnostics: list[types.Diagnostic]) -> None:
        server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, diagnostics))

    def current(uri: str) -> _Document:
        return documents.get(uri) or _Document(server, uri, world)

    async def check(document: _Document) -> None:
        await asyncio.sleep(_PAUSE_SECONDS)  # while keys are still coming, only the last version is checked
        if documents.get(document.uri) is document:
            found = await asyncio.to_thread(document.outline.diagnostics)
            if documents.get(document.uri) is document:
                publish(document.uri, list(map(document.diagnostic, found)))

    checks: set[asyncio.Task] = set()

    def changed(params: types.DidChangeTextDocumentParams) -> None:
        document = documents[params.text_document.uri] = _Document(server, params.text_document.uri, world)
        checks.add(task := asyncio.create_task(check(document)))
        task.add_done_callback(checks.discard)

    for method in (types.TEXT_DOCUMENT_DID_OPEN, types.TEXT_DOCUMENT_DID_CHANGE, types.TEXT_DOCUMENT_DID_SAVE):
        server.feature(method)(lambda params: changed(params))

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        documents.pop(params.text_document.uri, None)
        publish(params.text_document.uri, [])

    @server.feature(types.TEXT_DOCUMENT_HOVER)
    def hover(params: types.HoverParams) -> types.Hover | None:
        document = current(params.text_document.uri)
        text = document.outline.hover(document.offset(params.position))
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        return (
            types.Hover(types.MarkupContent(types.MarkupKind.Markdown, f"{fence}text\n{text}\n{fence}"))
            if text
            else None
        )

    @server.feature(types.TEXT_DOCUMENT_COMPLETION)
    def completion(params: types.CompletionParams) -> list[types.CompletionItem]:
        document = current(params.text_document.uri)
        return [
            types.CompletionItem(text, kind=_KINDS[kind], detail=detail or None)
            for text, kind, detail in document.outline.suggestions(document.offset(params.position))
        ]

    @server.feature(types.TEXT_DOCUMENT_DEFINITION)
    def definition(params: types.DefinitionParams) -> types.Location | None:
        document = current(params.text_document.uri)
        place = document.outline.definition(document.offset(params.position))
        return types.Location(document.uri, document.range(Findings(document.source).span(place))) if place else None

    @server.feature(types.TEXT_DOCUMENT_FORMATTING)
    def formatting(params: types.DocumentFormattingParams) -> list[types.TextEdit] | None:
        document = current(params.text_document.uri)
        try:
            text = format_source(document.source)
        except QnetError:
            return None  # the diagnostics already say why
        lines = document.source.lines
        whole = types.Range(types.Position(0, 0), document.range(Span(len(lines), 1, len(lines[-1]))).end)
        return [] if text == document.source.text else [types.TextEdit(whole, text)]

    server.start_io()
