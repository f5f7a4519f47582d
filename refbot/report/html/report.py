"""Renders the HTML report: one file, with its own style, script and images."""

import base64
import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple
from urllib.parse import urlencode

from markupsafe import Markup, escape

from refbot.core.calls import Attachment, Message
from refbot.core.errors import RefbotError
from refbot.core.records.runs import TargetId
from refbot.core.secrets import Secrets
from refbot.core.text import as_text, clip, one_line, printable
from refbot.core.wording import pluralize
from refbot.report import formatting, model
from refbot.report.html.pages import read_assets, templates
from refbot.report.model import OUTCOMES, CaseReport, ConfusionMatrix, FullReport
from refbot.report.steps import new_input
from refbot.report.word_diff import compare_words
from refbot.version import __version__

MAX_IMAGE_BYTES = 1_000_000
MAX_TOTAL_BYTES = 10_000_000
SHARED_FROM = 500  # Fewer characters than this are repeated in each case.
CONTEXT_LINES = 1
PREVIEW = 160
_VISIBLE_SPACES = str.maketrans({" ": "·\u200b", "\t": "→\t", "\n": "↵\n", "\r": "␍", "\xa0": "⍽"})
_MOODS = ["bad", "doubtful", "good", "neutral"]


class Image(NamedTuple):
    number: int
    path: str
    data_url: str


def embed_images(attachments: Iterable[Attachment]) -> dict[str, Image]:
    """Return the images that fit the limits, by their hash. Earlier attachments are preferred."""
    images: dict[str, Image] = {}
    room = MAX_TOTAL_BYTES
    for file in attachments:
        if file.is_image and file.hash not in images and file.size <= min(MAX_IMAGE_BYTES, room):
            with suppress(RefbotError):  # A file that is gone by now is listed by its name.
                data_url = f"data:{file.media_type};base64,{base64.b64encode(file.read()).decode()}"
                images[file.hash] = Image(len(images) + 1, file.path, data_url)
                room -= file.size
    return images


def format_size(size: int) -> str:
    """Return a file's size in KB or MB."""
    return f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{max(1, round(size / 1e3))} KB"


class ShownMessage(NamedTuple):
    role: str
    text: str


Part = tuple[ShownMessage, ...]


class SentMessages:
    """Splits each conversation into parts. `shared` numbers the long parts that several cases send."""

    def __init__(self, conversations: Sequence[Sequence[Message]]) -> None:
        self._times = Counter(_shown(message) for conversation in conversations for message in conversation)
        parts = Counter(part for conversation in conversations for part in self.parts(conversation))
        shared = [part for part, times in parts.items() if times > 1 and _length(part) >= SHARED_FROM]
        self.shared = {part: number for number, part in enumerate(shared, 1)}

    def parts(self, conversation: Sequence[Message]) -> list[Part]:
        """Return the messages, in runs of those that other cases send too and of those that are the case's own."""
        runs = groupby(map(_shown, conversation), key=lambda message: self._times[message] > 1)
        return [tuple(messages) for _, messages in runs]


def _shown(message: Message) -> ShownMessage:
    text = "\n".join(as_text(message[key]) for key in ("content", "tool_calls") if message.get(key))
    return ShownMessage(message["role"], text)


def _length(part: Part) -> int:
    return sum(len(message.text) for message in part)


def _marked(tag: str, text: str) -> str:
    """Return the text escaped, and inside the tag apart from the spaces at its end."""
    words = text.rstrip()
    return f"<{tag}>{escape(words)}</{tag}>{text[len(words) :]}" if words else text


def side_by_side(old: str, new: str) -> tuple[Markup, Markup]:
    """Return the old text with its removed words marked, and the new text with its added words marked."""
    stretches = compare_words(old, new)
    was = "".join(_marked("del", one.old) if one.differs else escape(one.old) for one in stretches)
    now = "".join(_marked("ins", one.new) if one.differs else escape(one.new) for one in stretches)
    return Markup(was), Markup(now)


def edited_text(old: str, new: str) -> Markup:
    """Return one text with the removed and the added words marked. Long stretches of unchanged lines are left out."""
    return Markup("".join(_edited_parts(old.splitlines(), new.splitlines())))


def _edited_parts(old: list[str], new: list[str]) -> Iterator[str]:
    shown_to = 0
    for group in SequenceMatcher(None, old, new, False).get_grouped_opcodes(CONTEXT_LINES):
        yield _gap(group[0][3] - shown_to)
        for _, old_start, old_end, new_start, new_end in group:
            was, now = (
                "".join(f"{line}\n" for line in lines) for lines in (old[old_start:old_end], new[new_start:new_end])
            )
            for one in compare_words(was, now):
                yield _marked("del", one.old) + _marked("ins", one.new) if one.differs else escape(one.new)
        shown_to = group[-1][4]
    yield _gap(len(new) - shown_to)


def _gap(lines: int) -> str:
    return f'<span class="gap">{pluralize(lines, "unchanged line")}</span>' if lines else ""


def report_page(full: FullReport, secrets: Secrets) -> str:
    """Return the whole page. Text is masked before it is cut or marked, which could hide a secret from masking."""
    report, cases = full.summary, full.cases
    style, script = read_assets("theme.css", "report/report.css"), read_assets("report/report.js")
    addresses = _Addresses(several_targets=len(report.targets) > 1)
    cells = _cells_by_case(full.matrices)
    page = (
        templates()
        .get_template("report/page.html")
        .render(
            policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; "
            "base-uri 'none'; form-action 'none'",
            style=style,
            script=script,
            version=__version__,
            report=report,
            targets=sorted(report.targets, key=lambda target: _MOODS.index(target.mood)),
            cases=cases,
            moods=OUTCOMES,
            counts=_counts(cases),
            checks=Counter(check for case in cases for check in case.checks),
            tags=Counter(tag for case in cases for tag in case.tags),
            matrices=full.matrices,
            prompts=full.prompts,
            sent=SentMessages([case.record.sent for case in cases if case.record]),
            images=embed_images(file for case in cases if case.record for file in case.record.attachments),
            format_size=format_size,
            as_text=as_text,
            show_spaces=lambda text: secrets.mask(text).translate(_VISIBLE_SPACES),
            new_input=new_input,
            clip=lambda text, width: clip(secrets.mask(text), width),
            addresses=addresses,
            cell_name=_cell_name,
            facets=lambda case: _facets(case, cells[case.target, case.case]),
            preview=lambda text: one_line(secrets.mask(text), PREVIEW),
            edited_text=lambda old, new: edited_text(*(secrets.mask("\n".join(side)) for side in (old, new))),
            side_by_side=side_by_side,
            pluralize=pluralize,
            model=model,
            is_a=isinstance,
        )
    )
    return printable(page)


class _Addresses:
    """Writes the part of an address after `#`, in which the script keeps the filters and the open case."""

    def __init__(self, *, several_targets: bool) -> None:
        self.several_targets = several_targets

    def of(self, target: TargetId, **filters: str) -> str:
        return urlencode({"target": formatting.plain_title(target), **filters} if self.several_targets else filters)


def _hash(text: str) -> str:
    """Return the source by which a Content-Security-Policy allows exactly this style or script."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _counts(cases: Sequence[CaseReport]) -> dict[str, int]:
    counted = Counter(outcome for case in cases for outcome in case.outcomes)
    return {outcome: counted[outcome] for outcome in OUTCOMES if counted[outcome]}


def _cell_name(matrix: ConfusionMatrix, expected: str, answered: str) -> str:
    return f"{matrix.check}, {'before' if matrix.is_before else 'now'}: {expected} answered as {answered}"


def _cells_by_case(matrices: Mapping[TargetId, list[list[ConfusionMatrix]]]) -> dict[tuple[TargetId, str], list[str]]:
    cells = defaultdict(list)
    for target, pairs in matrices.items():
        for matrix in (matrix for pair in pairs for matrix in pair):
            for labels, cases in matrix.cases.items():
                for case in cases:
                    cells[target, case].append(_cell_name(matrix, *labels))
    return cells


def _facets(case: CaseReport, cells: list[str]) -> str:
    """Return the values by which the script can filter a case, as JSON. The keys are those of the address."""
    values = {"outcome": case.outcomes, "check": case.checks, "tag": case.tags, "cell": cells}
    return json.dumps({"case": [case.case], "target": [formatting.plain_title(case.target)], **values})
