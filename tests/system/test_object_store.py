"""Manifests, models, reports and pruning on an S3 server.

Spark's own S3 connector is not on PyPI, so the tables are copied there.
"""

import json
import shutil

import pytest
from logs import conversion_table, credit_of, touch_table
from programs import LOOPBACK, ROOT, TOOLS, free_port, is_listening, running, wait_until
from pyarrow import fs

import pmta_spark
from pmta_spark.lake.location import Location

SECRET = "not-for-manifests"


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s3")
    identity = {
        "name": "test",
        "credentials": [{"accessKey": "test", "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.port{kind}": free_port()
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    command = [
        *(TOOLS / "seaweedfs/bin/weed", "server", "-s3", f"-dir={folder}", "-s3.config=s3.json"),
        *(
            f"-ip={LOOPBACK}",
            f"-ip.bind={LOOPBACK}",
            "-s3.port.iceberg=0",
            "-master.telemetry=false",
        ),
        *("-master.volumeSizeLimitMB=64", "-volume.max=20"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    environment = {
        "AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with running(command, folder / "weed.log"), pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        wait_until(lambda: is_listening(ports["s3.port"]))
        fs.S3FileSystem(
            endpoint_override=environment["AWS_ENDPOINT_URL"], allow_bucket_creation=True
        ).create_dir("lake")
        yield "lake"


def upload(folder, uri):
    for file in (path for path in folder.rglob("*") if path.is_file()):
        target = Location.of(uri) / str(file.relative_to(folder))
        with target.filesystem.open_output_stream(target.key) as stream:
            stream.write(file.read_bytes())


@pytest.mark.parametrize("scheme", ["s3", "s3a"])
def test_a_run_is_read_reported_on_and_scored_with(
    bucket, scheme, pmta, spark, campaign_run, tmp_path
):
    output = f"{scheme}://{bucket}/{scheme} out"
    shutil.copytree(str(campaign_run.output), tmp_path / "copy")
    (tmp_path / "copy/settings.yaml").write_text(f"output: {output}\n")
    upload(tmp_path / "copy", output)

    code, report, error = pmta("report", "--config", f"{output}/settings.yaml")
    assert code == 0, error
    results = pmta_spark.open_results(output)
    assert results.published.finished > campaign_run.published.finished
    assert b"Paid search" in Location.of(report.strip()).read_bytes()
    assert credit_of(results) == credit_of(campaign_run)

    # Half a manifest, as a writer that died might leave on a store with no atomic writes.
    (results.output / results.published.folder / "manifest.json").write_text('{"format_ver')
    assert pmta_spark.open_results(output).published == campaign_run.published

    logs = touch_table(spark, [("u", 1, "Email")]), conversion_table(spark, [("u", 2)])
    model = output.replace("://", f"://test:{SECRET}@")
    scored = pmta_spark.run(
        spark, *logs, output=tmp_path / "scored", settings={"model": model}, stages=["attribute"]
    )
    assert credit_of(scored)["Email"] > 0.5
    assert not any(SECRET in file.read_text() for file in tmp_path.glob("scored/**/*.json"))


def test_pruning(bucket, pmta, campaign_run):
    output = f"s3://{bucket}/pruned"
    upload(ROOT / "tests/released/0.1.0", output)
    abandoned = Location.of(output) / "runs/abandoned/sessionize-20200101T000000-abcdef"
    (abandoned / "paths/part-0.parquet").write_text("unfinished")
    code, listing, error = pmta("runs", "--output", output, "--prune")
    assert (code, listing.count("deleted")) == (0, 1), error
    assert not abandoned.exists()
    assert (
        pmta_spark.open_results(output, having="channel_credit")
        .to_pandas("channel_credit")
        .conversions.sum()
        > 0
    )


def test_a_wrong_key_gets_a_short_message(bucket, pmta):
    code, _, error = pmta("run", "--output", f"s3://test:wrong-key@{bucket}/out")
    assert (code, "cannot be reached" in error, "wrong-key" in error) == (2, True, False)
