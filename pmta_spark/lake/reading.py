"""Open an input table."""

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from pmta_spark.errors import PmtaError
from pmta_spark.lake.location import Location
from pmta_spark.settings import Input


def read_input(spark: SparkSession, name: str, source: Input) -> DataFrame:
    if source.path is None:
        raise PmtaError(f"No {name} were given. Pass --{name} with a file or folder.")
    uri = Location.of(source.path).uri
    try:
        if (source.format or source.path.rpartition(".")[2]) == "csv":
            return spark.read.csv(uri, header=True, escape='"', enforceSchema=False)
        return spark.read.parquet(uri)
    except AnalysisException as error:
        raise PmtaError(f"The {name} cannot be read: {str(error).splitlines()[0]}") from None
