import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.List;
import org.apache.iceberg.Schema;
import org.apache.iceberg.expressions.Expression;
import org.apache.iceberg.expressions.Expression.Operation;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.types.Type;

/**
 * Filters in the REST protocol's JSON, with SQL's meaning: a literal takes its column's type, and no
 * comparison passes a NULL, which Iceberg would take for the least value.
 */
final class Filters {
    static Expression parse(JsonNode node, Schema schema) {
        return parse(node, schema, false);
    }

    private static Expression parse(JsonNode node, Schema schema, boolean negated) {
        if (node.isBoolean()) {
            return node.asBoolean() != negated ? Expressions.alwaysTrue() : Expressions.alwaysFalse();
        }
        Operation operation = Operation.fromString(node.required("type").asText().replace('-', '_'));
        return switch (operation) {
            case AND, OR -> {
                Expression left = parse(node.get("left"), schema, negated);
                Expression right = parse(node.get("right"), schema, negated);
                yield (operation == Operation.AND) != negated ? Expressions.and(left, right) : Expressions.or(left, right);
            }
            case NOT -> parse(node.get("child"), schema, !negated);
            default -> predicate(negated ? operation.negate() : operation, node, schema);
        };
    }

    private static Expression predicate(Operation operation, JsonNode node, Schema schema) {
        String column = node.required("term").asText();
        Type type = schema.findType(column);
        List<Object> values = new ArrayList<>();
        for (JsonNode literal : node.has("value") ? List.of(node.get("value")) : node.path("values")) {
            values.add(Values.parse(type, literal));
        }
        if (values.isEmpty()) {
            return Expressions.predicate(operation, column);
        }
        if (operation == Operation.EQ && values.get(0) instanceof Number number && Double.isNaN(number.doubleValue())) {
            return Expressions.isNaN(column);
        }
        return Expressions.and(Expressions.notNull(column), Expressions.predicate(operation, column, values));
    }
}
