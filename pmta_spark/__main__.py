from pmta_spark.cli import main

main()
