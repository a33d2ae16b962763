import errno
import io
import os
import pickle
import resource

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recordloom.records.containers import open_record_file
from recordloom.records.errors import DamageError, DatasetError, LimitError
from recordloom.records.io.location import Location
from recordloom.records.io.storage_failures import storage_failure
from recordloom.records.limits import Limits
from recordloom.records.metadata.directory import read_directory
from recordloom.records.tfrecord.file import RecordFile
from support.examples import read_all

PAYLOADS = [b"%d," % number * (number % 50) for number in range(250)]


def write(path, file_format, payloads=PAYLOADS):
    if file_format == "parquet":
        table = pa.table({"data": pa.array(payloads, pa.binary())})
        pq.write_table(table, path, row_group_size=100)
    else:
        from array_record.python.array_record_module import ArrayRecordWriter

        writer = ArrayRecordWriter(str(path), "group_size:1")
        for payload in payloads:
            writer.write(payload)
        writer.close()
    return path


@pytest.fixture(params=["array_record", "parquet"])
def file_format(request):
    return request.param


def test_reads_in_order_and_at_random(tmp_path, file_format):
    file = open_record_file(write(tmp_path / "shard", file_format), file_format)
    assert (len(file), file.seekable, file.compression) == (250, True, None)
    file = pickle.loads(pickle.dumps(file))
    assert read_all(file) == PAYLOADS
    assert read_all(file, 99, 201) == PAYLOADS[99:201]
    assert list(file.take([249, 3, 100, 3])) == [PAYLOADS[n] for n in (249, 3, 100, 3)]
    assert read_all(open_record_file(write(tmp_path / "none", file_format, []), file_format)) == []


def test_lost_rows_are_an_error(tmp_path, file_format):
    file = open_record_file(write(tmp_path / "shard", file_format), file_format, count=300)
    for read in (lambda: read_all(file), lambda: file.take([0])):
        with pytest.raises(DamageError, match="expected 300 records in the file, found 250") as e:
            read()
        assert ("TFDS's Parquet writer" in str(e.value)) == (file_format == "parquet")
    assert read_all(file, on_damage=(found := []).append) == PAYLOADS
    assert [damage.record for damage in found] == [250]


def test_a_cut_file(tmp_path, file_format):
    os.truncate(path := write(tmp_path / "shard", file_format), 900)
    with pytest.raises(DamageError, match=r"shard.* damaged"):
        read_all(open_record_file(path, file_format))
    assert read_all(open_record_file(path, file_format), on_damage=(found := []).append) == []
    assert [damage.bytes_lost for damage in found] == [900]


def test_damage_in_an_array_record_file_loses_only_its_chunk(tmp_path):
    data = bytearray(write(tmp_path / "shard", "array_record").read_bytes())
    data[5000] ^= 1
    (tmp_path / "shard").write_bytes(data)
    file = open_record_file(tmp_path / "shard", "array_record")
    kept = read_all(file, on_damage=(found := []).append)
    [lost] = [damage.record for damage in found]
    assert kept == PAYLOADS[:lost] + PAYLOADS[lost + 1 :]
    with pytest.raises(DamageError, match=f"record {lost}:"):
        read_all(file)


def test_a_replaced_file_and_a_limit(tmp_path, file_format):
    path = write(tmp_path / "shard", file_format)
    file = open_record_file(path, file_format, limits=Limits(record_bytes=20))
    with pytest.raises(LimitError, match="record 49"):
        file.take([1, 49])
    write(tmp_path / "new", file_format, PAYLOADS[::-1]).replace(path)
    os.utime(path, (1, 1))  # Both files may have been written in one tick of the clock.
    with pytest.raises(DatasetError, match="has changed"):
        file.take([1])


def test_a_container_read_as_a_tfrecord_is_named(tmp_path, file_format):
    with pytest.raises(DamageError, match=r"it is an? (Parquet|ArrayRecord)"):
        len(RecordFile(write(tmp_path / "shard", file_format)))


def test_other_tables_and_formats(tmp_path):
    pq.write_table(pa.table({"age": [1]}), tmp_path / "table")
    with pytest.raises(DatasetError, match=r"binary column 'data'.*age"):
        len(open_record_file(tmp_path / "table", "parquet"))
    with pytest.raises(DatasetError, match="riegeli"):
        open_record_file(tmp_path / "table", "riegeli")


@pytest.mark.parametrize("count", [100, 250])
def test_shards_from_the_writers_of_tfds(tmp_path, file_format, count):
    from tensorflow_datasets.core import file_adapters

    adapter = file_adapters.ADAPTER_FOR_FORMAT[file_adapters.FileFormat(file_format)]
    adapter.write_examples(tmp_path / "shard", enumerate(PAYLOADS[:count]))
    file = open_record_file(tmp_path / "shard", file_format, count=count)
    if file_format == "parquet" and pq.read_metadata(tmp_path / "shard").num_rows < count:
        with pytest.raises(DamageError, match="drops rows"):
            read_all(file)
    else:
        assert read_all(file) == PAYLOADS[:count]


class FailingDisk(io.FileIO):
    """A file of which one byte cannot be read."""

    bad = 5000

    def read(self, size=-1):
        if self.tell() <= self.bad < self.tell() + size:
            raise OSError(errno.EIO, "the disk says no")
        return super().read(size)


@pytest.mark.parametrize("part", ["page", "footer"])
def test_a_failing_disk_is_no_damage_to_a_parquet_file(tmp_path, monkeypatch, part):
    path = write(tmp_path / "shard", "parquet", [os.urandom(500) for _ in range(250)])
    if part == "footer":
        monkeypatch.setattr(FailingDisk, "bad", path.stat().st_size - 1)
    monkeypatch.setattr(Location, "open", lambda location: FailingDisk(location.path))
    with pytest.raises(DatasetError, match=r"shard cannot be read: .*the disk says no") as caught:
        read_all(open_record_file(path, "parquet"), on_damage=lambda damage: None)
    assert storage_failure(caught.value)


def test_running_out_of_descriptors_is_no_damage(tmp_path, file_format):
    read_all(open_record_file(write(tmp_path / "first", file_format), file_format))
    file = open_record_file(write(tmp_path / "shard", file_format), file_format)
    assert file.size
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with pytest.raises(DatasetError, match=r"shard cannot be read: .*Too many open files"):
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
        try:
            read_all(file, on_damage=lambda damage: None)
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert read_all(file) == PAYLOADS


def test_the_words_of_malformed_metadata_do_not_make_it_a_failure_of_storage(tmp_path):
    (folder := tmp_path / "it cannot be read: yet").mkdir()
    (folder / "dataset_info.json").write_text("{")
    with pytest.raises(DatasetError, match="malformed") as caught:
        read_directory(Location(folder))
    assert not storage_failure(caught.value)


def test_no_flipped_bit_in_a_parquet_footer_is_blamed_on_storage(tmp_path):
    path = write(tmp_path / "shard", "parquet", PAYLOADS[:5])
    data, found = path.read_bytes(), []
    for at in range(len(data) - 8 - pq.read_metadata(path).serialized_size, len(data)):
        path.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
        try:
            list(open_record_file(path, "parquet").blocks(on_damage=found.append))
        except DatasetError as error:
            assert "expected a binary column" in str(error)
    assert any("negative number of rows" in damage.reason for damage in found)
