import org.apache.iceberg.LocationProviders;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.TableOperations;
import org.apache.iceberg.UpdateRequirements;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.io.LocationProvider;
import org.apache.iceberg.rest.requests.UpdateTableRequest;

/** A table apart from its catalog. A commit stays in memory, for the caller to take to the catalog. */
final class UnpublishedOperations implements TableOperations {
    private final TableMetadata loaded;
    private final FileIO io;
    private TableMetadata current;

    UnpublishedOperations(TableMetadata loaded, FileIO io) {
        this.loaded = loaded;
        this.current = loaded;
        this.io = io;
    }

    UpdateTableRequest changes() {
        return new UpdateTableRequest(UpdateRequirements.forUpdateTable(loaded, current.changes()), current.changes());
    }

    @Override
    public TableMetadata current() {
        return current;
    }

    @Override
    public TableMetadata refresh() {
        return current;
    }

    @Override
    public void commit(TableMetadata base, TableMetadata next) {
        current = next;
    }

    @Override
    public FileIO io() {
        return io;
    }

    @Override
    public String metadataFileLocation(String name) {
        return current.property("write.metadata.path", current.location() + "/metadata") + "/" + name;
    }

    @Override
    public LocationProvider locationProvider() {
        return LocationProviders.locationsFor(current.location(), current.properties());
    }
}
