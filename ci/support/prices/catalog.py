"""Writes nano's model catalog from the price table in a litellm wheel.

Usage: catalog.py WHEEL CATALOG
"""

import datetime
import json
import re
import sys
import zipfile
from pathlib import Path
from typing import Any

Entry = dict[str, Any]

TABLE = "litellm/model_prices_and_context_window_backup.json"
VENDORS = {"anthropic": "claude-", "openai": "gpt-", "gemini": "gemini-"}
NOT_FOR_CODING = re.compile("audio|search|robotics|gemma|-exp-")
SNAPSHOT = re.compile(r"-20\d\d-?\d\d-?\d\d$")
BEDROCK_ID = re.compile(r"(?:([a-z-]+)\.)?anthropic\.(claude-.*?)(?:-20\d{6})?(?:-v\d.*)?")
# The price factors that src/model/catalog.rs applies. Any other region has 1.1.
REGION_FACTORS = {None: 1, "global": 1, "us-gov": 1.2}
PRICES = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cacheRead": "cache_read_input_token_cost",
    "cacheWrite": "cache_creation_input_token_cost",
}

CLAUDE_LIMITS = {"contextWindow": 1_000_000, "maxOutputTokens": 128_000}
GPT_LIMITS = {
    "contextWindow": 922_000,
    "maxOutputTokens": 128_000,
    "longPrompt": {"above": 272_000, "inputFactor": 2, "outputFactor": 1.5},
}
# What litellm lacks or has wrong. These fields replace its own.
CORRECTIONS: dict[str, Entry] = {
    # From Anthropic's documentation, December 2026.
    "claude-opus-5-6": {"input": 4, "output": 20, "cacheRead": 0.2, **CLAUDE_LIMITS},
    "claude-sonnet-5-6": {"input": 2, "output": 10, "cacheRead": 0.1, **CLAUDE_LIMITS},
    # From third-party reports, which give no price for cache reads.
    "gpt-6.3-astra": {"input": 8, "output": 40, **GPT_LIMITS},
}


def tidy(number: float) -> float:
    """Removes the noise of binary fractions, and the `.0` of a whole number."""
    rounded = round(number, 6)
    return int(rounded) if rounded == int(rounded) else rounded


def is_wanted(name: str, row: Entry, today: str) -> bool:
    """Whether the row is an active model of one of the vendors that can call tools."""
    prefix = VENDORS.get(row.get("litellm_provider", ""))
    return bool(
        prefix
        and (name.startswith(prefix) or re.match(r"o\d", name))
        and not NOT_FOR_CODING.search(name)
        and row.get("mode") in ("chat", "responses")
        and row.get("supports_function_calling")
        and row.get("deprecation_date", today) >= today
        and row.get(PRICES["input"])
        and row.get(PRICES["output"])
    )


def entry_of(row: Entry) -> Entry:
    entry: Entry = {key: tidy(row[field] * 1e6) for key, field in PRICES.items() if field in row}
    limits = {"contextWindow": "max_input_tokens", "maxOutputTokens": "max_output_tokens"}
    entry |= {key: row[field] for key, field in limits.items() if row.get(field)}
    for field in row:
        if tier := re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", field):
            entry["longPrompt"] = {"above": int(tier[2]) * 1000}
            for side in ("input", "output"):
                usual = row[PRICES[side]]
                raised = row.get(PRICES[side] + tier[1], usual)
                entry["longPrompt"][f"{side}Factor"] = tidy(raised / usual)
    if not row.get("supports_reasoning"):
        entry["reasoning"] = False
    return entry


def bedrock_exceptions(table: dict[str, Entry], models: dict[str, Entry]) -> dict[str, Entry]:
    """The Bedrock ids whose price does not follow from Anthropic's own and the region."""
    exceptions = {}
    for name, row in table.items():
        if (match := BEDROCK_ID.fullmatch(name)) and match[2] in models:
            usual = models[match[2]]["input"] * REGION_FACTORS.get(match[1], 1.1)
            if row.get(PRICES["input"]) and entry_of(row)["input"] != tidy(usual):
                exceptions[name] = entry_of(row)
    return exceptions


def models_in(table: dict[str, Entry], today: str) -> dict[str, Entry]:
    rows = [(name.removeprefix("gemini/"), row) for name, row in table.items()]
    models = {name: entry_of(row) for name, row in rows if is_wanted(name, row, today)}
    for name, correction in CORRECTIONS.items():
        if correction.items() <= models.get(name, {}).items():
            print(f"litellm now agrees about {name}; remove its correction", file=sys.stderr)
        models[name] = models.get(name, {}) | correction
    models |= bedrock_exceptions(table, models)
    # nano finds a dated snapshot under the model's own name.
    return {
        name: entry
        for name, entry in sorted(models.items())
        if not SNAPSHOT.search(name) or models.get(SNAPSHOT.sub("", name)) != entry
    }


def main(wheel: Path, catalog: Path) -> None:
    today = datetime.datetime.now(datetime.UTC).date().isoformat()
    with zipfile.ZipFile(wheel) as archive:
        models = models_in(json.loads(archive.read(TABLE)), today)
    for prefix in VENDORS.values():
        if not any(name.startswith(prefix) for name in models.keys() - CORRECTIONS.keys()):
            sys.exit(f"{wheel.name} lists no {prefix}* model; has the table's format changed?")
    source = (
        f"The price table of litellm {wheel.name.split('-')[1]} (Berri AI, MIT licence), "
        "with corrections. Written by ci/refresh-prices."
    )
    # nano parses only the line that it needs, so each model must stay on one line.
    lines = ",\n".join(f'    "{name}": {json.dumps(entry)}' for name, entry in models.items())
    catalog.write_text(
        f'{{\n  "version": 1,\n  "date": "{today}",\n  "source": "{source}",\n'
        f'  "models": {{\n{lines}\n  }}\n}}\n'
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
