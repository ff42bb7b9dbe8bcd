import com.fasterxml.jackson.databind.JsonNode;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.OffsetDateTime;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.iceberg.StructLike;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.expressions.Literal;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.util.DateTimeUtil;
import org.apache.iceberg.util.UUIDUtil;

/** Values in Iceberg's internal form, which its expressions and transforms take: a date is an int. */
final class Values {
    /** From a literal as PostgreSQL prints it. */
    static Object parse(Type type, JsonNode literal) {
        if (literal.isNull()) {
            return null;
        }
        String text = literal.asText();
        return switch (type.typeId()) {
            case BOOLEAN -> Boolean.valueOf(text);
            // Iceberg itself decides what a comparison beyond the range of an int means.
            case INTEGER -> {
                long value = Long.parseLong(text);
                yield value == (int) value ? (Object) (int) value : (Object) value;
            }
            case LONG -> Long.valueOf(text);
            case FLOAT -> Float.valueOf(text);
            case DOUBLE -> Double.valueOf(text);
            case DECIMAL -> new BigDecimal(text).setScale(((Types.DecimalType) type).scale());
            case BINARY, FIXED -> ByteBuffer.wrap(HexFormat.of().parseHex(text.replace("\\x", "")));
            case TIMESTAMP -> Literal.of(text.replace(' ', 'T').replaceFirst("[+-]\\d\\d$", "$0:00")).to(type).value();
            default -> Literal.of(text).to(type).value();
        };
    }

    /** From what the generic Parquet reader gives. */
    static Object internal(Type type, Object value) {
        if (value == null) {
            return null;
        } else if (value instanceof StructLike struct) {
            List<Types.NestedField> fields = type.asStructType().fields();
            GenericRecord converted = GenericRecord.create(type.asStructType());
            for (int i = 0; i < fields.size(); i++) {
                converted.set(i, internal(fields.get(i).type(), struct.get(i, Object.class)));
            }
            return converted;
        } else if (value instanceof List<?> list) {
            return list.stream().map(item -> internal(type.asListType().elementType(), item)).toList();
        } else if (value instanceof Map<?, ?> map) {
            Map<Object, Object> converted = new LinkedHashMap<>();
            map.forEach((key, item) -> converted.put(
                    internal(type.asMapType().keyType(), key), internal(type.asMapType().valueType(), item)));
            return converted;
        } else if (value instanceof byte[] bytes) {
            return type.typeId() == Type.TypeID.UUID ? UUIDUtil.convert(bytes) : ByteBuffer.wrap(bytes);
        } else if (value instanceof LocalDate date) {
            return DateTimeUtil.daysFromDate(date);
        } else if (value instanceof LocalTime time) {
            return DateTimeUtil.microsFromTime(time);
        } else if (value instanceof LocalDateTime timestamp) {
            return DateTimeUtil.microsFromTimestamp(timestamp);
        } else if (value instanceof OffsetDateTime instant) {
            return DateTimeUtil.microsFromTimestamptz(instant);
        }
        return value;
    }
}
