"""Write memr3/text/months.json from Babel's copy of CLDR: python -m tests.text.cldr_months

Each language has its twelve months, and each month its forms, joined by "/". Loading these
languages from Babel itself would slow a process's first search.
"""

import json
from pathlib import Path

from babel import Locale

PATH = Path(__file__).parents[2] / "memr3/text/months.json"
LANGUAGES = """ar ar_DZ ar_MA ar_SY be bg bn ca cs da de de_AT el es et fa fi fr he hi hr hu hy id
it ka lt lv mk mr ms nb nl pl pt ro ru sk sl sr sr_Latn sv sw ta te tr uk ur""".split()


def month_names():
    table = {}
    for code in LANGUAGES:
        lists = [Locale.parse(code).months[use]["wide"] for use in ("format", "stand-alone")]
        forms = ({names[number] for names in lists} for number in range(1, 13))
        # A name of two words cannot be looked up, but keeps its month's place.
        words = ([name for name in sorted(names) if " " not in name] or ["-"] for names in forms)
        table[code] = " ".join("/".join(names) for names in words)
    return table


if __name__ == "__main__":
    PATH.write_text(json.dumps(month_names(), ensure_ascii=False, indent=0) + "\n", "utf-8")
