"""`pmta forecast` for spark-submit. It takes the same flags."""

import sys

from pmta_spark.cli import main

if __name__ == "__main__":
    main(["forecast", *sys.argv[1:]])
