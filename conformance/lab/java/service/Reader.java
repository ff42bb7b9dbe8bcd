import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;
import org.apache.iceberg.ContentFile;
import org.apache.iceberg.DeleteFile;
import org.apache.iceberg.FileContent;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.MetadataColumns;
import org.apache.iceberg.PartitionKey;
import org.apache.iceberg.Schema;
import org.apache.iceberg.StructLike;
import org.apache.iceberg.TableProperties;
import org.apache.iceberg.TableScan;
import org.apache.iceberg.data.IdentityPartitionConverters;
import org.apache.iceberg.data.parquet.GenericParquetReaders;
import org.apache.iceberg.exceptions.ValidationException;
import org.apache.iceberg.expressions.Binder;
import org.apache.iceberg.expressions.Evaluator;
import org.apache.iceberg.expressions.Expression;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.io.DeleteSchemaUtil;
import org.apache.iceberg.io.InputFile;
import org.apache.iceberg.mapping.NameMappingParser;
import org.apache.iceberg.parquet.Parquet;
import org.apache.iceberg.types.Comparators;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.types.TypeUtil;
import org.apache.iceberg.util.PartitionUtil;
import org.apache.iceberg.util.StructLikeSet;
import org.apache.iceberg.util.StructProjection;

/**
 * Reads a scan's rows. Iceberg chooses the files, their row groups and the deletes that apply to
 * each. It fails on a file whose size, row count or partition is not what its manifest says.
 */
final class Reader {
    private final TableScan scan;
    /** The scan's columns, and then the row's position in its file. */
    private final Schema positioned;
    private final Map<String, List<StructLike>> deleteRows = new HashMap<>();

    Reader(TableScan scan) {
        this.scan = scan;
        this.positioned = TypeUtil.join(scan.schema(), new Schema(MetadataColumns.ROW_POSITION));
    }

    List<StructLike> rows() throws IOException {
        List<StructLike> rows = new ArrayList<>();
        try (CloseableIterable<FileScanTask> tasks = scan.planFiles()) {
            for (FileScanTask task : tasks) {
                // As in Spark and Trino, what the partition decides of the filter is not tested again.
                Evaluator residual = new Evaluator(positioned.asStruct(), task.residual());
                Predicate<StructLike> deleted = row -> false;
                for (DeleteFile deletes : task.deletes()) {
                    deleted = deleted.or(deletes.content() == FileContent.POSITION_DELETES
                            ? byPosition(deletes, task)
                            : byEquality(deletes));
                }
                var constants = PartitionUtil.constantsMap(task, IdentityPartitionConverters::convertConstant);
                List<StructLike> stored = read(task.file(), positioned, constants, rowGroupFilter(task));
                checkPartition(task, stored);
                for (StructLike row : stored) {
                    if (!deleted.test(row) && residual.eval(row)) {
                        rows.add(StructProjection.create(positioned, scan.schema()).wrap(row));
                    }
                }
            }
        }
        return rows;
    }

    private Predicate<StructLike> byPosition(DeleteFile deletes, FileScanTask task) throws IOException {
        Set<Long> positions = new HashSet<>();
        for (StructLike delete : rowsOf(deletes, DeleteSchemaUtil.pathPosSchema())) {
            if (delete.get(0, String.class).contentEquals(task.file().path())) {
                positions.add(delete.get(1, Long.class));
            }
        }
        return row -> positions.contains(row.get(row.size() - 1, Long.class));
    }

    private Predicate<StructLike> byEquality(DeleteFile deletes) throws IOException {
        Schema key = TypeUtil.select(positioned, Set.copyOf(deletes.equalityFieldIds()));
        StructLikeSet keys = StructLikeSet.create(key.asStruct());
        keys.addAll(rowsOf(deletes, key));
        StructProjection projection = StructProjection.create(positioned, key);
        return row -> keys.contains(projection.wrap(row));
    }

    private List<StructLike> rowsOf(DeleteFile deletes, Schema schema) throws IOException {
        String path = deletes.path().toString();
        if (!deleteRows.containsKey(path)) {
            deleteRows.put(path, read(deletes, schema, Map.of(), Expressions.alwaysTrue()));
        }
        return deleteRows.get(path);
    }

    /** Iceberg 1.4 cannot compare a UUID with Parquet's statistics, whoever wrote them. */
    private Expression rowGroupFilter(FileScanTask task) {
        boolean testsUuid = Binder.boundReferences(positioned.asStruct(), List.of(task.residual()), true).stream()
                .anyMatch(id -> positioned.findType(id).typeId() == Type.TypeID.UUID);
        return testsUuid ? Expressions.alwaysTrue() : task.residual();
    }

    private void checkPartition(FileScanTask task, List<StructLike> rows) {
        PartitionKey key = new PartitionKey(task.spec(), positioned);
        var order = Comparators.forType(task.spec().partitionType());
        for (StructLike row : rows) {
            key.partition(row);
            ValidationException.check(order.compare(key, task.file().partition()) == 0,
                    "%s of partition %s has a row of %s", task.file().path(), task.file().partition(), key);
        }
    }

    private List<StructLike> read(ContentFile<?> file, Schema schema, Map<Integer, ?> constants, Expression filter)
            throws IOException {
        if (file.format() != FileFormat.PARQUET) {
            throw new UnsupportedOperationException("the lab has no reader for " + file.format());
        }
        InputFile input = scan.table().io().newInputFile(file.path().toString());
        ValidationException.check(input.getLength() == file.fileSizeInBytes(),
                "%s has %s bytes, not %s", file.path(), input.getLength(), file.fileSizeInBytes());
        Parquet.ReadBuilder builder = Parquet.read(input)
                .project(schema)
                .filter(filter)
                .createReaderFunc(stored -> GenericParquetReaders.buildReader(schema, stored, constants));
        String mapping = scan.table().properties().get(TableProperties.DEFAULT_NAME_MAPPING);
        if (mapping != null) {
            builder.withNameMapping(NameMappingParser.fromJson(mapping));
        }

        List<StructLike> rows = new ArrayList<>();
        try (CloseableIterable<StructLike> records = builder.build()) {
            records.forEach(record -> rows.add((StructLike) Values.internal(schema.asStruct(), record)));
        }
        ValidationException.check(filter != Expressions.alwaysTrue() || rows.size() == file.recordCount(),
                "%s has %s rows, not %s", file.path(), rows.size(), file.recordCount());
        return rows;
    }
}
