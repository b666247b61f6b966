"""`pmta report` for spark-submit. It takes the same flags."""

import sys

from pmta_spark.cli import main
from pmta_spark.session import start_session

if __name__ == "__main__":
    main(["report", *sys.argv[1:]])
    start_session()  # The stage may need none, but YARN fails a job that never starts one.
