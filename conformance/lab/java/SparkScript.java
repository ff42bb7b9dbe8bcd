import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TimeZone;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.Trigger;

/** Runs the steps of script.json in one Spark, and writes the outcome of each to outcomes.json. */
public class SparkScript {
    public static void main(String[] arguments) throws Exception {
        var json = new ObjectMapper();
        var spark = SparkSession.builder().appName("lab").enableHiveSupport().getOrCreate();
        spark.sparkContext().setLogLevel("ERROR");
        var outcomes = new ArrayList<Map<String, Object>>();
        for (String[] step : json.readValue(new File("script.json"), String[][].class)) {
            try {
                outcomes.add(Map.of("rows", run(spark, step)));
            } catch (Exception failure) {
                outcomes.add(Map.of("error", failure + ", from " + failure.getCause()));
            }
        }
        json.writeValue(new File("outcomes.json"), outcomes);
        System.exit(0);
    }

    private static List<String> run(SparkSession spark, String[] step) throws Exception {
        switch (step[0]) {
            case "sql" -> {
                var rows = spark.sql(step[1]).collectAsList();
                return rows.stream().map(row -> row.mkString("\t")).toList();
            }
            case "zone" -> {
                TimeZone.setDefault(TimeZone.getTimeZone(step[1]));
                spark.conf().set("spark.sql.session.timeZone", step[1]);
            }
            case "stream" -> stream(spark, step[1], step[2], step[3]);
            default -> throw new IllegalArgumentException("unknown step: " + step[0]);
        }
        return List.of();
    }

    /** Copies a folder of Parquet files by a streaming query, a file to a batch. */
    private static void stream(SparkSession spark, String from, String to, String format)
            throws Exception {
        spark.readStream()
                .schema(spark.read().parquet(from).schema())
                .option("maxFilesPerTrigger", 1)
                .parquet(from)
                .writeStream()
                .format(format)
                .option("checkpointLocation", to + "_checkpoint")
                .trigger(Trigger.AvailableNow())
                .start(to)
                .awaitTermination();
    }
}
