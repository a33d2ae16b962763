"""An S3-protocol server on loopback."""

import contextlib
import logging

import pytest


@contextlib.contextmanager
def s3_server(bucket):
    """Yields the storage options of a server that has one empty bucket."""
    import s3fs
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ACCESS_KEY_ID", "test")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
        server.start()
        try:
            endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
            patch.setenv("AWS_ENDPOINT_URL", endpoint)
            options = {"key": "test", "secret": "test", "endpoint_url": endpoint}
            s3fs.S3FileSystem(**options).mkdir(bucket)
            yield options
        finally:
            server.stop()
