import argparse
from pathlib import Path

from . import false_alarms, keys, personal_data, speed

PARTS = ["personal-data", "keys", "false-alarms", "speed"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/detectors/run", description="Measures the detectors.")
    parser.add_argument("--only", choices=PARTS, action="append", help="run this part; the default is all")
    parser.add_argument("--texts", type=Path, help="data/synth_dataset_v2.json of presidio-research")
    parser.add_argument(
        "--model", default="en_core_web_lg", help="the name or folder of Presidio's spaCy model"
    )
    parser.add_argument("--code", type=Path, action="append", default=[], help="also scan this folder")
    parser.add_argument("--list", action="store_true", help="print each missed key and each flagged line")
    options = parser.parse_args()
    parts = options.only or PARTS
    if "personal-data" in parts:
        if options.texts is None or not options.texts.is_file():
            parser.error("personal-data needs --texts, with the path of synth_dataset_v2.json")
        personal_data.report(options.texts, options.model)
    if "keys" in parts:
        keys.report(options.list)
    if "false-alarms" in parts:
        false_alarms.report(options.code, options.list)
    if "speed" in parts:
        speed.report()


main()
