"""What belongs to the whole process is left as it was found."""

import concurrent.futures
import warnings

import numpy as np
import pytest

import recordloom as rl
from recordloom.caught_warnings import collecting_warnings
from support.foreign import numbered, save


def test_reports_made_in_threads_leave_the_warning_filters(tmp_path):
    save(tmp_path / "part-00000-of-00002", numbered([1]))
    before = list(warnings.filters), warnings.showwarning
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(rl.show, [str(tmp_path / "part-*")] * 24))
    assert (warnings.filters, warnings.showwarning) == before
    assert all([finding.kind for finding in report.findings] == ["warning"] for report in reports)


def test_the_warnings_of_other_threads_are_not_taken():
    with pytest.warns(rl.DataWarning, match="theirs"), collecting_warnings() as heard:
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            pool.submit(warnings.warn, "theirs", rl.DataWarning).result()
        warnings.warn("ours", rl.DataWarning, stacklevel=1)
    assert heard == ["ours"]


@pytest.mark.parametrize("dry_run", [False, 1])
def test_tfds_is_offline_only_while_its_builder_runs(tmp_path, monkeypatch, dry_run):
    import tensorflow_datasets as tfds

    gcs, seen = tfds.core.utils.gcs_utils, []
    monkeypatch.setattr(gcs, "exists", lambda path: pytest.fail(f"TFDS asked for {path}"))
    monkeypatch.setattr(gcs, "_is_gcs_disabled", False)

    class Quiet(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        name, VERSION = "quiet", tfds.core.Version("1.0.0")

        def _info(self):
            seen.append(gcs._is_gcs_disabled)
            features = tfds.features.FeaturesDict({"n": np.int64})
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, dl_manager):
            seen.append(gcs._is_gcs_disabled)
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            for n in range(2):
                seen.append(gcs._is_gcs_disabled)
                yield n, {"n": n}

    rl.build(Quiet, tmp_path / "out", download_dir=tmp_path / "downloads", dry_run=dry_run)
    assert len(seen) >= 3 and all(seen)
    assert gcs._is_gcs_disabled is False
