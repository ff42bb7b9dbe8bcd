import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.List;
import org.apache.iceberg.Schema;
import org.apache.iceberg.expressions.Expression;
import org.apache.iceberg.expressions.Expression.Operation;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.types.Type;

/** Filters in the REST protocol's JSON, but with literals that take their column's type, as in SQL. */
final class Filters {
    static Expression parse(JsonNode node, Schema schema) {
        if (node.isBoolean()) {
            return node.asBoolean() ? Expressions.alwaysTrue() : Expressions.alwaysFalse();
        }
        Operation operation = Operation.fromString(node.required("type").asText().replace('-', '_'));
        return switch (operation) {
            case AND -> Expressions.and(parse(node.get("left"), schema), parse(node.get("right"), schema));
            case OR -> Expressions.or(parse(node.get("left"), schema), parse(node.get("right"), schema));
            case NOT -> Expressions.not(parse(node.get("child"), schema));
            default -> predicate(operation, node, schema);
        };
    }

    private static Expression predicate(Operation operation, JsonNode node, Schema schema) {
        String column = node.required("term").asText();
        Type type = schema.findType(column);
        boolean isNaN = type.typeId() != Type.TypeID.STRING && node.path("value").asText().equals("NaN");
        if (isNaN && operation == Operation.EQ) {
            return Expressions.isNaN(column);
        }
        List<Object> values = new ArrayList<>();
        for (JsonNode literal : node.has("value") ? List.of(node.get("value")) : node.path("values")) {
            values.add(Values.parse(type, literal));
        }
        return values.isEmpty()
                ? Expressions.predicate(operation, column)
                : Expressions.predicate(operation, column, values);
    }
}
