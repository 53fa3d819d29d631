"""From text to declarations, carrying on after a syntax error so that one pass finds them all."""

import difflib
import itertools
import re

from qnet.diagnostics import QnetError, Source
from qnet.language.findings import Findings, Refusal, listing, nearest_or_all
from qnet.language.lalr import Parser, Unexpected
from qnet.language.limits import MOST_BYTES, MOST_NESTING, MOST_OPERATIONS
from qnet.language.syntax import CLOSERS, OPERATOR_WORDS, Node, TooDeep, literals, tokens

MODIFIERS = ("output", "link", "random")
SETTING_BLOCKS = ("answers", "learn", "data")
_PLAIN_DECLARATIONS = ("question", "world", "param", "let", "actions", "observations", "signals", "behaviour", "allow")
DECLARATIONS = _PLAIN_DECLARATIONS + MODIFIERS + SETTING_BLOCKS
CLAUSES = ("when", "cumulant", "target", "until", "discount", "timescale", "after", "seed", "compose")

_STATEMENT = re.compile(r'#.*|((?:[^\n;#"+*/-]++|[+*/-]\s*+|"[^"\n]*+")++)')
_OPERATOR = re.compile(r'[\w)\]"] ?[+*/-]| or | and ')
_CONTINUATIONS = {"then", "else", "and", "or", "for", "{"}
_INNER = OPERATOR_WORDS.union(CLAUSES)
_HABITS = {
    "'": 'quote names with `"`',
    **dict.fromkeys("“”‘’", 'quote names with the plain `"`'),
    '"': "close the quotes on the same line",
    "^": "a power is written `**`",
    "&": "write `and`",
    "|": "write `or`",
    "!": "write `not`",
    "//": "a comment starts with `#`",
    **dict.fromkeys("+-*", "to carry an expression on, end the line before with this operator"),
    "−": "write a plain `-`",
}


def parse(findings: Findings) -> list[Node]:
    """The declarations of the file. One with a syntax error is a `broken` node that holds its keyword and names."""
    if len(findings.source.text) > MOST_BYTES:
        findings.add(Refusal("limit", f"this file is larger than the limit of {MOST_BYTES:,} bytes"))
    _check_statements(findings)
    return _Reader(findings).declarations()


def _check_statements(findings: Findings) -> None:
    """Refuse a written-out expression past the limit without parsing it, which takes far longer than counting."""
    for found in _STATEMENT.finditer(findings.source.text):
        if found.end() - found.start() > MOST_OPERATIONS and len(_OPERATOR.findall(found[1] or "")) > MOST_OPERATIONS:
            message = f"this passes the limit of {MOST_OPERATIONS:,} operations in one expression"
            findings.add(Refusal("limit", message, Node("", "", *found.span())))


def parse_option(text: str, place: Node) -> Node:
    """An expression from the command line, all of whose parts are blamed on `place`."""
    findings = Findings(Source("", f"world {text}"))
    try:
        declarations = parse(findings)
        findings.raise_any()
    except QnetError as error:
        raise Refusal("syntax", error.diagnostics[0].message, place, help=error.diagnostics[0].help) from None
    if len(declarations) > 1:
        raise Refusal("syntax", "expected a single value", place)
    for node in declarations[0].walk():
        node.start, node.end = place.start, place.end
    return declarations[0].parts[1]


class _Tokens(dict[int, Node]):
    """Tokens by position, scanned as they are needed so that a limit stops the scan too. END repeats for ever."""

    def __init__(self, text: str) -> None:
        self[-1] = Node("SEPARATOR", "\n", 0, 0)
        code = (token for token in tokens(text) if token.type != "COMMENT")
        self._rest = enumerate(itertools.chain(code, itertools.repeat(Node("END", "", len(text), len(text)))))

    def __missing__(self, position: int) -> Node:
        self.update(itertools.islice(self._rest, 256))
        return self[position]


class _Reader:
    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.tokens = _Tokens(findings.source.text)
        self.position = 0
        self.open: list[Node] = []

    def declarations(self) -> list[Node]:
        found = []
        while (token := self.tokens[self.position]).type != "END":
            if token.type == "SEPARATOR":
                self.position += 1
            else:
                found.append(self._declaration())
        return found

    def _declaration(self) -> Node:
        first = self.position
        self.open = []
        header: list[Node] = []
        parser = Parser()
        whole = True
        while True:
            try:
                declaration = self._read(parser, header)
                return declaration if whole else self._broken(first)
            except TooDeep:
                message = f"this is nested deeper than the limit of {MOST_NESTING} levels"
                self.findings.add(Refusal("limit", message, self.tokens[self.position]))
            except Unexpected:
                self.findings.add(self._explain(parser, first))
            whole = False
            if not self._skip_to_next_clause(first, header):
                return self._broken(first)
            parser = Parser()
            for token in header:
                parser.feed(token)

    def _read(self, parser: Parser, header: list[Node]) -> Node:
        """Feed tokens up to the end of the declaration. `header` receives those up to its block's `{`."""
        keywords, feed, unfinished = literals(), parser.feed, parser.states
        while True:
            token = self.tokens[self.position]
            if token.type == "NAME":
                if token.text in keywords and (
                    token.text in OPERATOR_WORDS or keywords[token.text] in parser.choices()
                ):
                    token.type = keywords[token.text]
            elif token.type == "SEPARATOR" and self._passes_over(parser):
                continue
            if token.type == "END" or (token.type == "SEPARATOR" and not self.open):
                return feed(Node("$END", "", token.start, token.end)).parts[0]
            feed(token)
            if not self.open or not header or header[-1].text != "{":
                header.append(token)
            if token.text in CLOSERS:
                self.open.append(token)
            elif token.text in (")", "]", "}"):
                self.open.pop()
            if len(self.open) > MOST_NESTING or len(unfinished) > 10 * MOST_NESTING:
                raise TooDeep
            self.position += 1

    def _passes_over(self, parser: Parser) -> bool:
        """Move on from a separator that separates nothing."""
        before = self.tokens[self.position - 1]
        if before.type == "SEPARATOR" or before.text == "{":
            self.position += 1
            return True
        after = self.position
        while self.tokens[after].text == "\n":
            after += 1
        following = self.tokens[after]
        if after == self.position or following.type == "END" or self._starts(after, DECLARATIONS + CLAUSES):
            return False
        choices = parser.choices()
        continues = following.text in _CONTINUATIONS and literals()[following.text] in choices
        if continues or "SEPARATOR" not in choices or (self.open and self.open[-1].text != "{"):
            self.position = after
            return True
        return False

    def _starts(self, position: int, words: tuple[str, ...]) -> bool:
        """Whether one of these words stands here as a keyword, judged by what follows it."""
        following = self.tokens[position + 1]
        operand = following.type in ("NAME", "NUMBER", "STRING") and following.text not in OPERATOR_WORDS
        return self.tokens[position].text in words and (operand or following.text == "{")

    def _skip_to_next_clause(self, first: int, header: list[Node]) -> bool:
        """Skip what is left of a bad clause; without another clause, skip to the next declaration."""
        has_block = self.tokens[first].text in ("question", *MODIFIERS, *SETTING_BLOCKS)
        in_block = has_block and bool(self.open) and self.open[0].text == "{" and header[-1] is self.open[0]
        braces = sum(token.text == "{" for token in self.open)
        while (token := self.tokens[self.position]).type != "END":
            braces += (token.text == "{") - (token.text == "}")
            in_block &= braces > 0
            self.position += 1
            if token.type != "SEPARATOR":
                continue
            following = self.tokens[self.position]
            at_margin = token.text == "\n" and following.start == token.end and following.type == "NAME"
            if self._starts(self.position, DECLARATIONS) or (at_margin and not braces and following.text not in _INNER):
                break
            is_setting = self.tokens[first].text in SETTING_BLOCKS and following.type == "NAME"
            if in_block and braces == 1 and (is_setting or following.text in CLAUSES):
                self.open = self.open[:1]
                return True
        return False

    def _broken(self, first: int) -> Node:
        head, *rest = (self.tokens[position] for position in range(first, max(first + 1, self.position)))
        keyword = [*difflib.get_close_matches(head.text[:20].lower(), DECLARATIONS, n=1), ""][0]
        names = [token for token in rest if token.type in ("NAME", "STRING")]
        return Node("broken", keyword, head.start, head.end, (head, *names[:2]) if not keyword else tuple(names[:2]))

    def _explain(self, parser: Parser, first: int) -> Refusal:
        token, before = self.tokens[self.position], self.tokens[self.position - 1]
        expected = parser.accepts()
        found = {"\n": "the end of the line", "": "the end of the file"}.get(token.text, f"`{token.text[:40]}`")
        if token.type == "STRAY":
            found = found if token.text.isprintable() else f"U+{ord(token.text):04X}"
            in_name = before.type == "NAME" and before.end == token.start and not token.text.isascii()
            help = _HABITS.get(token.text, "quote a name that has this character" * in_name)
            if token.text in ".\\" and self.tokens[first].text == "world":
                help = 'quote the name of a file, as in `"tiger.POMDP"`'
            return Refusal("syntax", f"{found} cannot stand here", token, help=help)
        if self.position == first:
            help = _HABITS.get(token.text) or nearest_or_all(token.text[:40], DECLARATIONS)
            return Refusal("syntax", f"expected a declaration, found {found}", token, help=help)
        next_declaration = self._starts(self.position, DECLARATIONS) and before.type == "SEPARATOR"
        if self.open and (token.type == "END" or next_declaration):
            return Refusal("syntax", f"this `{self.open[-1].text}` is never closed", self.open[-1])
        if "WHEN" in expected:
            help = _HABITS.get(token.text) or nearest_or_all(token.text[:40], CLAUSES[:7])
            return Refusal("syntax", f"expected a clause, found {found}", token, help=help)
        message = f"expected {self._wanted(expected)}, found {found}"
        see = None
        if self.open and token.text in ("\n", ";", *CLOSERS.values()) and not expected & {"NUMBER", "THEN", "ELSE"}:
            see = (self.open[-1], "opened here")
        help = self._advice(token, before, self.tokens[self.position + 1], expected)
        return Refusal("syntax", message, token, help=help, see=see)

    def _wanted(self, expected: set[str]) -> str:
        if "NUMBER" in expected:
            return "a value"
        if "NAME" in expected:
            return "a name"
        if "STRING" in expected:
            return "a quoted name"
        words = ("question", "then", "else", "=", ":", "{", ")", "]", "}")
        wanted = [word for word in words if literals()[word] in expected]
        if wanted == [":", "]"]:
            return "`]`"
        if "SEPARATOR" in expected and set(wanted) <= {"=", "}"}:
            return "`;` or the end of the line" if self.open else "the end of the line"
        return listing(wanted, "or") or "`in`"

    @staticmethod
    def _advice(token: Node, before: Node, after: Node, expected: set[str]) -> str:
        if token.text in ("=", ":") and "NUMBER" in expected and before.text.isalpha():
            return f"write the value straight after `{before.text}`"
        if token.text == "=":
            return "compare with `==`"
        if token.text == "," and "SEPARATOR" in expected:
            is_decimal = before.type == after.type == "NUMBER" and token.end == after.start
            return "write decimals with a point" if is_decimal else "separate clauses and settings with `;`"
        if token.text == "if":
            return "a choice is written `if … then … else …`, in parentheses when it is part of a larger expression"
        if "ELSE" in expected:
            return "every `if` needs an `else`"
        if (
            "NAME" in expected
            and "NUMBER" not in expected
            and token.type in ("NUMBER", *map(str.upper, OPERATOR_WORDS))
        ):
            return f'quote it to use it as a name: `"{token.text}"`' if "STRING" in expected else ""
        if token.text == "-" and "COMMA" in expected:
            return 'quote a name that is not an identifier, as in `"open-left"`'
        return ""
