"""Measures nano's judge against the human labels of NQ301 (Kamalloo et al., ACL 2023).

Each sampled answer becomes a task whose scripted agent gives that answer. One `judge` grader then
decides whether it is right, with the question's reference answers.
"""

import argparse
import csv
import json
import random
import subprocess
from dataclasses import dataclass
from pathlib import Path

CRITERION = "The final message answers the question correctly."
SEED = 301


@dataclass
class Answer:
    question: str
    text: str
    references: list[str]
    is_acceptable: bool


def sample(data: Path, size: int) -> list[Answer]:
    """Takes as many acceptable answers as others, so that a constant verdict agrees on half."""
    outputs = data / "model_outputs/NQ301_text-davinci-003_zeroshot.jsonl"
    records = map(json.loads, outputs.read_text(encoding="utf-8").splitlines())
    references = {record["question"]: record["answer"] for record in records}
    with (data / "NQ301_human.tsv").open(encoding="utf-8", newline="") as file:
        answers = [
            Answer(
                row["Question"],
                row["Model answer"],
                references[row["Question"]],
                row["Acceptable?"] == "Yes",
            )
            for row in csv.DictReader(file, delimiter="\t")
            if row["Question"] in references
        ]
    random.Random(SEED).shuffle(answers)
    acceptable = [answer for answer in answers if answer.is_acceptable]
    others = [answer for answer in answers if not answer.is_acceptable]
    return [answer for pair in zip(acceptable, others, strict=False) for answer in pair][:size]


def write_task(folder: Path, answer: Answer) -> None:
    reference = f"Right answers: {'; '.join(answer.references)}"
    grader = {"name": "correct", "judge": CRITERION, "reference": reference}
    files = {
        "task.yaml": {"prompt": answer.question, "graders": [grader]},
        "cassette.yaml": {"turns": [{"text": answer.text}]},
    }
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content, ensure_ascii=False), encoding="utf-8")


def kappa(pairs: list[tuple[bool, bool]]) -> float:
    """Cohen's kappa: 0 is agreement by chance, and 1 is complete agreement."""
    agreed = sum(label == verdict for label, verdict in pairs) / len(pairs)
    labels, verdicts = (sum(column) / len(pairs) for column in zip(*pairs, strict=True))
    by_chance = labels * verdicts + (1 - labels) * (1 - verdicts)
    return (agreed - by_chance) / (1 - by_chance) if by_chance < 1 else 0.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data folder of ehsk/OpenQA-eval")
    parser.add_argument("size", type=int)
    parser.add_argument("out", type=Path)
    parser.add_argument("nano", nargs=argparse.REMAINDER, help="nano, and the judge's flags")
    args = parser.parse_args()
    answers = sample(args.data, args.size)
    for number, answer in enumerate(answers):
        write_task(args.out / "tasks" / str(number), answer)
    command = [args.nano[0], "run", "tasks", "--replay", "--json", "-j", "1", "--out", "run"]
    run = subprocess.run(
        [*command, *args.nano[1:]], cwd=args.out, stdout=subprocess.PIPE, check=False
    )
    pairs = []
    unusable = 0
    for result in map(json.loads, run.stdout.splitlines()):
        if result["verdict"] != "error":
            label = answers[int(Path(result["task"]).name)].is_acceptable
            pairs.append((label, result["verdict"] == "pass"))
        elif "no usable verdict" in result["error"]["message"]:
            unusable += 1
    if len(pairs) + unusable != len(answers):
        raise SystemExit("Some trials had an error that is not an unusable verdict.")
    print(f"NQ301: {unusable} of {len(answers)} answers got no usable verdict")
    if not pairs:
        raise SystemExit("No verdict was usable.")
    agreed = sum(label == verdict for label, verdict in pairs)
    print(f"NQ301: {agreed} of {len(pairs)} verdicts agree with people, kappa {kappa(pairs):.2f}")
    for label, name in [(True, "acceptable"), (False, "unacceptable")]:
        verdicts = [verdict for given, verdict in pairs if given == label]
        print(f"NQ301: it passed {sum(verdicts)} of {len(verdicts)} {name} answers")


if __name__ == "__main__":
    main()
