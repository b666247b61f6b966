"""`pmta fit` for spark-submit. It takes the same flags."""

import sys

from pmta_spark.cli import main

if __name__ == "__main__":
    main(["fit", *sys.argv[1:]])
