import com.sun.net.httpserver.HttpExchange;
import java.io.IOException;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.CatalogHandlers;
import org.apache.iceberg.rest.RESTUtil;
import org.apache.iceberg.rest.requests.CreateNamespaceRequest;
import org.apache.iceberg.rest.requests.CreateTableRequest;
import org.apache.iceberg.rest.requests.RegisterTableRequest;
import org.apache.iceberg.rest.requests.RenameTableRequest;
import org.apache.iceberg.rest.requests.UpdateTableRequest;
import org.apache.iceberg.rest.responses.ConfigResponse;

/**
 * Routes the REST protocol to Iceberg's own handlers, over its JDBC catalog. So Iceberg parses each
 * request, checks its requirements, applies its updates and swaps the metadata file atomically.
 */
final class RestCatalog implements Server.Routes {
    private final JdbcCatalog catalog = new JdbcCatalog();

    RestCatalog(Configuration hadoop, String warehouse) {
        catalog.setConf(hadoop);
        catalog.initialize("lab", Map.of(
                "uri", "jdbc:h2:./catalog;DATABASE_TO_LOWER=TRUE;LOCK_TIMEOUT=60000",
                "warehouse", warehouse,
                "jdbc.strict-mode", "true"));
    }

    @Override
    public Object answer(HttpExchange request) throws IOException {
        String[] path = request.getRequestURI().getRawPath().substring("/v1/".length()).split("/");
        String rawQuery = request.getRequestURI().getRawQuery();
        Map<String, String> query =
                rawQuery == null || rawQuery.isEmpty() ? Map.of() : RESTUtil.decodeFormData(rawQuery);
        Namespace namespace = null;
        TableIdentifier table = null;
        if (path[0].equals("namespaces") && path.length > 1) {
            namespace = RESTUtil.decodeNamespace(path[1]);
            path[1] = "*";
            if (path.length > 3) {
                table = TableIdentifier.of(namespace, RESTUtil.decodeString(path[3]));
                path[3] = "*";
            }
        }

        String route = request.getRequestMethod() + " " + String.join("/", path);
        switch (route) {
            case "GET config":
                return ConfigResponse.builder().build();
            case "GET namespaces":
                String parent = query.getOrDefault("parent", "");
                return CatalogHandlers.listNamespaces(
                        catalog, parent.isEmpty() ? Namespace.empty() : Namespace.of(parent.split("\u001f")));
            case "POST namespaces":
                return CatalogHandlers.createNamespace(catalog, body(request, CreateNamespaceRequest.class));
            case "GET namespaces/*", "HEAD namespaces/*":
                return CatalogHandlers.loadNamespace(catalog, namespace);
            case "DELETE namespaces/*":
                CatalogHandlers.dropNamespace(catalog, namespace);
                return null;
            case "GET namespaces/*/tables":
                return CatalogHandlers.listTables(catalog, namespace);
            case "POST namespaces/*/tables":
                CreateTableRequest creation = body(request, CreateTableRequest.class);
                return creation.stageCreate()
                        ? CatalogHandlers.stageTableCreate(catalog, namespace, creation)
                        : CatalogHandlers.createTable(catalog, namespace, creation);
            case "POST namespaces/*/register":
                return CatalogHandlers.registerTable(catalog, namespace, body(request, RegisterTableRequest.class));
            case "GET namespaces/*/tables/*", "HEAD namespaces/*/tables/*":
                return CatalogHandlers.loadTable(catalog, table);
            case "POST namespaces/*/tables/*":
                return CatalogHandlers.updateTable(catalog, table, body(request, UpdateTableRequest.class));
            case "DELETE namespaces/*/tables/*":
                if (Boolean.parseBoolean(query.get("purgeRequested"))) {
                    CatalogHandlers.purgeTable(catalog, table);
                } else {
                    CatalogHandlers.dropTable(catalog, table);
                }
                return null;
            case "POST tables/rename":
                CatalogHandlers.renameTable(catalog, body(request, RenameTableRequest.class));
                return null;
            default:
                throw new IllegalArgumentException("no route for " + route);
        }
    }

    private static <T> T body(HttpExchange request, Class<T> type) throws IOException {
        return Server.JSON.readValue(request.getRequestBody(), type);
    }
}
