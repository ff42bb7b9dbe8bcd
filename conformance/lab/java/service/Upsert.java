import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.DeleteFile;
import org.apache.iceberg.PartitionKey;
import org.apache.iceberg.RowDelta;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Table;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.IdentityPartitionConverters;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.data.parquet.GenericParquetWriter;
import org.apache.iceberg.deletes.EqualityDeleteWriter;
import org.apache.iceberg.io.DataWriter;
import org.apache.iceberg.io.OutputFile;
import org.apache.iceberg.parquet.Parquet;
import org.apache.iceberg.types.Types;

/** Writes as Flink's upserts do: an equality delete for each key, in one snapshot with the new rows. */
final class Upsert {
    private final Table table;
    private final Record row;
    private final PartitionKey partition;

    /** A column that `values` does not name is NULL. */
    private Upsert(Table table, JsonNode values) {
        this.table = table;
        Record internal = GenericRecord.create(table.schema());
        row = GenericRecord.create(table.schema());
        for (Types.NestedField field : table.schema().columns()) {
            Object value = values.has(field.name()) ? Values.parse(field.type(), values.get(field.name())) : null;
            internal.setField(field.name(), value);
            row.setField(field.name(), IdentityPartitionConverters.convertConstant(field.type(), value));
        }
        partition = new PartitionKey(table.spec(), table.schema());
        partition.partition(internal);
    }

    static void commit(Table table, JsonNode call) throws IOException {
        List<String> names = new ArrayList<>();
        call.required("key").forEach(name -> names.add(name.asText()));
        Schema key = table.schema().select(names);
        RowDelta delta = table.newRowDelta();
        for (JsonNode values : call.path("deleted")) {
            delta.addDeletes(new Upsert(table, values).writeDelete(key));
        }
        for (JsonNode values : call.path("rows")) {
            Upsert upsert = new Upsert(table, values);
            delta.addDeletes(upsert.writeDelete(key)).addRows(upsert.writeRow());
        }
        delta.commit();
    }

    private DeleteFile writeDelete(Schema key) throws IOException {
        Record deleted = GenericRecord.create(key);
        key.columns().forEach(field -> deleted.setField(field.name(), row.getField(field.name())));
        EqualityDeleteWriter<Record> writer = Parquet.writeDeletes(newFile())
                .forTable(table)
                .withPartition(partition)
                .rowSchema(key)
                .equalityFieldIds(key.columns().stream().map(Types.NestedField::fieldId).toList())
                .createWriterFunc(GenericParquetWriter::buildWriter)
                .buildEqualityWriter();
        try (writer) {
            writer.write(deleted);
        }
        return writer.toDeleteFile();
    }

    private DataFile writeRow() throws IOException {
        DataWriter<Record> writer = Parquet.writeData(newFile())
                .forTable(table)
                .withPartition(partition)
                .createWriterFunc(GenericParquetWriter::buildWriter)
                .build();
        try (writer) {
            writer.write(row);
        }
        return writer.toDataFile();
    }

    private OutputFile newFile() {
        return table.io().newOutputFile(table.locationProvider().newDataLocation(UUID.randomUUID() + ".parquet"));
    }
}
