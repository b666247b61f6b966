"""`pmta backtest` for spark-submit. It takes the same flags."""

import sys

from pmta_spark.cli import main

if __name__ == "__main__":
    main(["backtest", *sys.argv[1:]])
