from pyspark.sql import SparkSession

spark = SparkSession.builder.appName("trips").getOrCreate()
trips = spark.createDataFrame([("Oslo", 3.0), ("Bergen", 12.0), ("Oslo", 7.0)], ["city", "km"])
trips.groupBy("city").sum("km").orderBy("city").show()

counts = trips.rdd.map(lambda trip: (trip.city, 1)).reduceByKey(lambda a, b: a + b)
print(sorted(counts.collect()))
