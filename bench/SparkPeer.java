import java.io.Serializable;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.Iterator;
import java.util.List;
import java.util.Locale;
import java.util.StringTokenizer;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.api.java.function.FilterFunction;
import org.apache.spark.api.java.function.MapFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.SparkSession;
import scala.Tuple2;

/** The RDD and Dataset programs in Spark's Java API. The last line printed is the time, without Spark's start. */
public final class SparkPeer {
    private SparkPeer() {}

    /** Takes the program's name, its argument, the number of threads and a scratch folder. */
    public static void main(String[] arguments) {
        SparkConf settings = new SparkConf().setAppName("peer").setMaster("local[" + arguments[2] + "]")
            .set("spark.local.dir", arguments[3])
            .set("spark.sql.warehouse.dir", arguments[3])
            .set("spark.ui.enabled", "false")
            .set("spark.serializer", "org.apache.spark.serializer.KryoSerializer");
        try (JavaSparkContext spark = new JavaSparkContext(settings)) {
            long started = System.nanoTime();
            switch (arguments[0]) {
                case "word_count" -> wordCount(spark, arguments[1]);
                case "sort" -> sort(spark, Long.parseLong(arguments[1]));
                case "typed" -> started = typed(arguments[1]);
                default -> pageRank(spark, Long.parseLong(arguments[1]));
            }
            System.out.println((System.nanoTime() - started) / 1e9);
        }
    }

    private static void wordCount(JavaSparkContext spark, String path) {
        spark.textFile(path)
            .flatMap(line -> Collections.list(new StringTokenizer(line)).iterator())
            .mapToPair(word -> new Tuple2<>((String) word, 1L))
            .reduceByKey(Long::sum)
            .mapToPair(Tuple2::swap)
            .top(10, new ByKey<>())
            .forEach(pair -> System.out.println(pair._1() + " " + pair._2()));
    }

    private static void sort(JavaSparkContext spark, long size) {
        JavaPairRDD<Long, Long> sorted = range(spark, size)
            .mapToPair(index -> new Tuple2<>(scramble(index), index))
            .sortByKey(true, (int) Math.max(4, size / 250_000));
        System.out.println(sorted.mapPartitions(SparkPeer::countRising).reduce(Long::sum));
    }

    private static Iterator<Long> countRising(Iterator<Tuple2<Long, Long>> pairs) {
        long count = 0;
        for (long last = Long.MIN_VALUE; pairs.hasNext();) {
            Tuple2<Long, Long> pair = pairs.next();
            count += pair._1() >= last && pair._1() == scramble(pair._2()) ? 1 : 0;
            last = pair._1();
        }
        return List.of(count).iterator();
    }

    private static void pageRank(JavaSparkContext spark, long pages) {
        JavaPairRDD<Long, Iterable<Long>> links = range(spark, pages * 10).mapToPair(edge -> {
            long chance = Long.remainderUnsigned(scramble(edge), pages);
            return new Tuple2<>(edge % pages, chance * chance / pages);
        }).groupByKey().cache();
        JavaPairRDD<Long, Double> ranks = links.mapValues(targets -> 1.0);
        for (int round = 0; round < 10; round++) {
            ranks = links.join(ranks).values().flatMapToPair(page -> {
                List<Long> targets = new ArrayList<>();
                page._1().forEach(targets::add);
                double share = page._2() / targets.size();
                return targets.stream().map(target -> new Tuple2<>(target, share)).iterator();
            }).reduceByKey(Double::sum).mapValues(sum -> 0.15 + 0.85 * sum);
        }
        ranks.mapToPair(Tuple2::swap).top(5, new ByKey<>())
            .forEach(pair -> System.out.printf(Locale.ROOT, "%d %.6f%n", pair._2(), pair._1()));
    }

    /** Gives the moment at which its second run began, so that the JIT's warming is not counted. */
    private static long typed(String path) {
        Dataset<Flight> flights = SparkSession.builder().getOrCreate().read().parquet(path)
            .as(Encoders.bean(Flight.class));
        Dataset<Long> lengths = flights
            .filter((FilterFunction<Flight>) flight -> !flight.getOrigin().equals(flight.getDestination()))
            .map((MapFunction<Flight, Long>) flight -> flight.getSeats() * flight.getOrigin().length(),
                Encoders.LONG());
        lengths.groupBy().sum().first();
        long started = System.nanoTime();
        System.out.println(lengths.groupBy().sum().first().getLong(0));
        return started;
    }

    private static JavaRDD<Long> range(JavaSparkContext spark, long size) {
        return spark.sc().range(0, size, 1, 8 * spark.defaultParallelism()).toJavaRDD().map(index -> (Long) index);
    }

    private static long scramble(long index) {
        long x = (index + 1) * 0x9E3779B97F4A7C15L;
        x = (x ^ (x >>> 30)) * 0xBF58476D1CE4E5B9L;
        x = (x ^ (x >>> 27)) * 0x94D049BB133111EBL;
        return x ^ (x >>> 31);
    }

    /** A row of the typed benchmark. */
    public static final class Flight {
        private String origin;
        private String destination;
        private long seats;

        public String getOrigin() {
            return origin;
        }

        public void setOrigin(String value) {
            origin = value;
        }

        public String getDestination() {
            return destination;
        }

        public void setDestination(String value) {
            destination = value;
        }

        public long getSeats() {
            return seats;
        }

        public void setSeats(long value) {
            seats = value;
        }
    }

    private record ByKey<K extends Comparable<K>, V>() implements Comparator<Tuple2<K, V>>, Serializable {
        @Override
        public int compare(Tuple2<K, V> a, Tuple2<K, V> b) {
            return a._1().compareTo(b._1());
        }
    }
}
