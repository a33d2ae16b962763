"""JSON Lines, with media inside the lines."""

from __future__ import annotations

from pathlib import Path

from .exporter import Exporter, Split, create_text, write_card
from .json_values import dumped, to_json
from .leaves import row_converter


class JsonExporter(Exporter):
    """Writes `SPLIT.jsonl`."""

    def write(self, splits: list[Split], folder: Path) -> None:
        convert = row_converter(self.features, to_json)
        for split in splits:
            with create_text(folder / f"{split.name}.jsonl") as file:
                file.writelines(dumped(convert(row)) + "\n" for row in split.rows())
        files = {split.name: [f"{split.name}.jsonl"] for split in splits}
        self.manifest("jsonl", files).save(folder)
        write_card(folder, splits, "{}.jsonl")
