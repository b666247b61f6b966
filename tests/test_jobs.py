import shutil
import subprocess
import sys
from pathlib import Path

from logs import credit_of

import pmta_spark

JOBS = Path(__file__).parents[1] / "jobs"


def test_a_job_runs_under_spark_submit(tmp_path, monkeypatch):
    (tmp_path / "ads.csv").write_text("user_id,timestamp,channel\nu,2025-03-01,Email\n")
    (tmp_path / "orders.csv").write_text("user_id,timestamp\nu,2025-03-02\n")
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    submit = shutil.which("spark-submit", path=Path(sys.executable).parent) or "spark-submit"
    flags = "--exposures=ads.csv", "--conversions=orders.csv", "--output=out", "--models=linear"
    command = [
        submit,
        "--master=local[1]",
        "--conf=spark.ui.enabled=false",
        JOBS / "run.py",
        *flags,
    ]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    assert credit_of(pmta_spark.open_results(tmp_path / "out"), "linear") == {"Email": 1}
