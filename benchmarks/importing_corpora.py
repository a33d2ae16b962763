"""Peak memory of importing speech corpora and WebDataset shards, at two sizes ten times apart.

Run: python benchmarks/importing_corpora.py [--scale 1.0]

Each import has its own process. Kaldi's and NeMo's utterances are all cut from one long FLAC file.
The exit status is 1 if memory grows by half.
"""

import argparse
import io
import json
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from importing import MOST_GROWTH, in_own_process

RATE, UTTERANCES, PER_CHAPTER = 8000, 10_000, 50
WORDS = "THE QUICK BROWN FOX " * 8


def noise(seconds):
    samples = np.random.default_rng(0).integers(-500, 500, seconds * RATE, np.int16)
    file = io.BytesIO()
    soundfile.write(file, samples, RATE, format="FLAC")
    return file.getvalue()


def kaldi(folder, count):
    (folder / "long.flac").write_bytes(noise(count))
    (folder / "wav.scp").write_text("long long.flac\n")
    (folder / "segments").write_text("".join(f"u{n} long {n} {n + 1}\n" for n in range(count)))
    (folder / "text").write_text("".join(f"u{n} {WORDS}\n" for n in range(count)))


def nemo(folder, count):
    (folder / "long.flac").write_bytes(noise(count))
    entry = {"audio_filepath": "long.flac", "duration": 1, "text": WORDS}
    lines = (json.dumps(entry | {"offset": n}) for n in range(count))
    (folder / "manifest.json").write_text("\n".join(lines))


def librispeech(folder, count):
    sound = noise(1)
    for n in range(count):
        chapter = folder / f"1/{n // PER_CHAPTER}"
        chapter.mkdir(parents=True, exist_ok=True)
        (chapter / f"1-{chapter.name}-{n}.flac").write_bytes(sound)
        with open(chapter / f"1-{chapter.name}.trans.txt", "a") as transcripts:
            print(f"1-{chapter.name}-{n} {WORDS}", file=transcripts)


def webdataset(folder, count):
    fields = {"flac": noise(1), "txt": WORDS.encode(), "json": b'{"speaker": 1}'}
    with tarfile.open(folder / "shard.tar", "w") as shard:
        for n in range(count):
            for name, content in fields.items():
                member = tarfile.TarInfo(f"{n}.{name}")
                member.size = len(content)
                shard.addfile(member, io.BytesIO(content))


def measure(write_source, count):
    with tempfile.TemporaryDirectory() as name:
        (source := Path(name, "source")).mkdir()
        write_source(source, count)
        return in_own_process("recordloom", source, Path(name, "dataset"))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--scale", type=float, default=1.0)
    count, passed = max(round(UTTERANCES * parser.parse_args().scale), 10), True
    print(f"| {count:,} sounds of a second | CPU time | peak, a tenth | peak, all |")
    print("|---|--:|--:|--:|")
    for write_source in (kaldi, nemo, librispeech, webdataset):
        small, large = (measure(write_source, each) for each in (count // 10, count))
        passed &= large["peak"] < MOST_GROWTH * small["peak"]
        print(
            f"| {write_source.__name__} | {large['seconds']:.2f} s | {small['peak']:.0f} MB "
            f"| {large['peak']:.0f} MB |",
            flush=True,
        )
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
