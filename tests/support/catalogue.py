"""The schemas in TFDS's catalogue that can be constructed without the network."""

import socket

import pytest

# Constructing this builder reads a record from a bucket.
_READS_A_BUCKET = {"rlu_rwrl"}


def _refuse(*args, **kwargs):
    raise ConnectionRefusedError("the catalogue is read offline")


def _local_only(function):
    return lambda path, *a, **k: (_refuse if "://" in str(path) else function)(path, *a, **k)


def _stay_offline(patch):
    import tensorflow as tf
    from etils.epath import gpath
    from tensorflow_datasets.core.utils import gcs_utils

    patch.setattr(gcs_utils, "_is_gcs_disabled", True)
    patch.setattr(socket.socket, "connect", _refuse)
    patch.setattr(socket, "getaddrinfo", _refuse)
    # TensorFlow reaches buckets from C++, past Python's sockets.
    patch.setattr(gpath._GPath, "_backend", property(_local_only(gpath._GPath._backend.fget)))
    for name in ("TFRecordDataset", "TextLineDataset", "FixedLengthRecordDataset"):
        patch.setattr(tf.data, name, _refuse)
    for name in ("GFile", "exists", "glob", "isdir", "listdir", "stat", "walk"):
        patch.setattr(tf.io.gfile, name, _local_only(getattr(tf.io.gfile, name)))


def catalogue(data_dir):
    """The features of each builder by name, and the error of each that cannot be constructed."""
    import tensorflow_datasets as tfds

    schemas, failures = {}, {}
    with pytest.MonkeyPatch.context() as patch:
        _stay_offline(patch)
        for name in tfds.list_builders(with_community_datasets=False):
            try:
                if name in _READS_A_BUCKET:
                    _refuse()
                schemas[name] = tfds.builder_cls(name)(data_dir=data_dir).info.features
            except Exception as error:
                failures[name] = error
    return schemas, failures
