import com.fasterxml.jackson.annotation.JsonAutoDetect.Visibility;
import com.fasterxml.jackson.annotation.PropertyAccessor;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.PropertyNamingStrategies;
import com.fasterxml.jackson.databind.json.JsonMapper;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpHandler;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.iceberg.hadoop.HadoopFileIO;
import org.apache.iceberg.rest.RESTSerializers;
import org.apache.iceberg.rest.responses.ErrorResponse;

/** Serves Iceberg's Java library on 127.0.0.1: as a REST catalog, and as an oracle for any table. */
public final class Server {
    static final ObjectMapper JSON = JsonMapper.builder()
            .visibility(PropertyAccessor.FIELD, Visibility.ANY)
            .propertyNamingStrategy(PropertyNamingStrategies.KEBAB_CASE)
            .disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES)
            .build();

    interface Routes {
        /** The body of the answer, or null if it has none. */
        Object answer(HttpExchange request) throws IOException;
    }

    /** Takes the port and the location of the catalog's warehouse. */
    public static void main(String[] args) throws IOException {
        RESTSerializers.registerAll(JSON);
        Configuration hadoop = new Configuration();
        // The default one would leave checksum files in the tables' folders.
        hadoop.set("fs.file.impl", RawLocalFileSystem.class.getName());

        var server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])), 0);
        server.createContext("/v1/", handler(new RestCatalog(hadoop, args[1])));
        server.createContext("/oracle/", handler(new Oracle(new HadoopFileIO(hadoop))));
        server.setExecutor(Executors.newCachedThreadPool());
        server.start();
    }

    private static HttpHandler handler(Routes routes) {
        return request -> {
            try (request) {
                try {
                    Object body = routes.answer(request);
                    reply(request, body == null ? 204 : 200, body);
                } catch (Exception | LinkageError failure) {
                    int status = status(failure);
                    if (status == 500) {
                        failure.printStackTrace();
                    }
                    reply(request, status, ErrorResponse.builder()
                            .responseCode(status)
                            .withType(failure.getClass().getSimpleName())
                            .withMessage(String.valueOf(failure.getMessage()))
                            .build());
                }
            }
        };
    }

    private static int status(Throwable failure) {
        return switch (failure.getClass().getSimpleName()) {
            case "IllegalArgumentException", "ValidationException", "JsonMappingException",
                    "NamespaceNotEmptyException" -> 400;
            case "NoSuchNamespaceException", "NoSuchTableException" -> 404;
            case "UnsupportedOperationException" -> 406;
            case "AlreadyExistsException", "CommitFailedException" -> 409;
            default -> 500;
        };
    }

    private static void reply(HttpExchange request, int status, Object body) throws IOException {
        if (body == null || request.getRequestMethod().equals("HEAD")) {
            request.sendResponseHeaders(status, -1);
            return;
        }
        byte[] bytes = JSON.writeValueAsBytes(body);
        request.getResponseHeaders().set("Content-Type", "application/json");
        request.sendResponseHeaders(status, bytes.length);
        request.getResponseBody().write(bytes);
    }
}
