import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.util.RawValue;
import com.sun.net.httpserver.HttpExchange;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.SchemaParser;
import org.apache.iceberg.SingleValueParser;
import org.apache.iceberg.StructLike;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.TableMetadataParser;
import org.apache.iceberg.TableScan;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.io.FileIO;

/** Tells what Java makes of a table of any catalog, given its metadata. ../../README.md has the calls. */
final class Oracle implements Server.Routes {
    private final FileIO io;

    Oracle(FileIO io) {
        this.io = io;
    }

    @Override
    public Object answer(HttpExchange request) throws IOException {
        JsonNode call = Server.JSON.readTree(request.getRequestBody());
        var operations = new UnpublishedOperations(metadata(call), io);
        var table = new BaseTable(operations, operations.current().location());
        String name = request.getRequestURI().getPath().substring("/oracle/".length());
        return switch (name) {
            case "plan" -> plan(scan(table, call));
            case "read" -> read(scan(table, call));
            case "upsert" -> {
                Upsert.commit(table, call);
                yield operations.changes();
            }
            default -> throw new IllegalArgumentException("no call named " + name);
        };
    }

    private TableMetadata metadata(JsonNode call) {
        String location = call.required("metadata-location").asText();
        return call.has("metadata")
                ? TableMetadataParser.fromJson(location, call.get("metadata").toString())
                : TableMetadataParser.read(io, location);
    }

    private static TableScan scan(BaseTable table, JsonNode call) {
        TableScan scan = table.newScan();
        if (call.hasNonNull("snapshot-id")) {
            scan = scan.useSnapshot(call.get("snapshot-id").asLong());
        }
        return scan.filter(Filters.parse(call.required("filter"), scan.schema()));
    }

    private static List<String> plan(TableScan scan) throws IOException {
        List<String> paths = new ArrayList<>();
        try (CloseableIterable<FileScanTask> tasks = scan.planFiles()) {
            tasks.forEach(task -> paths.add(task.file().path().toString()));
        }
        return paths;
    }

    private static Map<String, Object> read(TableScan scan) throws IOException {
        List<RawValue> rows = new ArrayList<>();
        for (StructLike row : new Reader(scan).rows()) {
            rows.add(new RawValue(SingleValueParser.toJson(scan.schema().asStruct(), row)));
        }
        return Map.of("schema", new RawValue(SchemaParser.toJson(scan.schema())), "rows", rows);
    }
}
