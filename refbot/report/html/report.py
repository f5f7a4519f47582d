"""Renders the HTML report: one file, with its own style and script, in which every case can be found and read."""

import base64
import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from urllib.parse import urlencode

from refbot.core.records.runs import TargetId
from refbot.core.secrets import Secrets
from refbot.core.text import as_text, one_line, printable
from refbot.report import formatting, model
from refbot.report.full_model import OUTCOMES, CaseReport, ConfusionMatrix, FullReport
from refbot.report.html import marks
from refbot.report.html.images import embed_images, format_size
from refbot.report.html.pages import read_assets, templates
from refbot.report.html.sent_messages import SentMessages
from refbot.version import __version__
from refbot.wording import pluralize

PREVIEW = 160
_MOODS = ["bad", "doubtful", "good", "neutral"]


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
            addresses=addresses,
            cell_name=_cell_name,
            facets=lambda case: _facets(case, cells[case.target, case.case]),
            preview=lambda text: one_line(secrets.mask(text), PREVIEW),
            edited_text=lambda old, new: marks.edited_text(*(secrets.mask("\n".join(side)) for side in (old, new))),
            side_by_side=marks.side_by_side,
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
