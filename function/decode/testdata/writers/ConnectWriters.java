import com.fasterxml.jackson.databind.ObjectMapper;
import io.debezium.embedded.Connect;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.transforms.ExtractNewRecordState;
import java.math.BigDecimal;
import java.net.URI;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.connect.data.*;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.transforms.TimestampConverter;

/**
 * Prints records as Kafka Connect and Debezium write them, one JSON line each.
 * With a PostgreSQL URL it follows that database until it is ended.
 */
public class ConnectWriters {
  static final ObjectMapper MAPPER = new ObjectMapper();

  public static void main(String[] args) throws Exception {
    if (args.length == 0) {
      logicalTypes();
      tutorialTimes();
    } else {
      follow(URI.create(args[0]));
    }
  }

  static void logicalTypes() {
    Schema place = SchemaBuilder.struct().field("since", Date.SCHEMA).field("rates", SchemaBuilder.array(Decimal.schema(1)).build()).build();
    Schema schema = SchemaBuilder.struct()
        .field("n", Schema.INT64_SCHEMA).field("amount", Decimal.schema(2)).field("at", Timestamp.SCHEMA)
        .field("opens", Time.SCHEMA).field("blob", Schema.BYTES_SCHEMA).field("x", Schema.FLOAT64_SCHEMA)
        .field("note", SchemaBuilder.string().optional().defaultValue("none").build()).field("place", place).build();
    Struct row = new Struct(schema)
        .put("n", Long.MIN_VALUE).put("amount", new BigDecimal("-123456789012345678901234.50"))
        .put("at", new java.util.Date(86_400_123L)).put("opens", new java.util.Date(34_200_000L))
        .put("blob", new byte[] {0, -1}).put("x", Double.NEGATIVE_INFINITY)
        .put("place", new Struct(place).put("since", new java.util.Date(-86_400_000L)).put("rates", List.of(new BigDecimal("12.8"))));
    SourceRecord record = new SourceRecord(null, null, "topic", schema, row);
    print("base64", record, Map.of());
    print("numeric", record, Map.of("decimal.format", "NUMERIC"));
    print("nulls", record, Map.of("replace.null.with.default", "false"));
  }

  /** One record for each count of milliseconds, through the tutorial's transformation. */
  static void tutorialTimes() {
    Schema schema = SchemaBuilder.struct().field("ts", Timestamp.SCHEMA).build();
    try (var converter = new TimestampConverter.Value<SourceRecord>()) {
      converter.configure(Map.of("field", "ts", "format", "yyyy-MM-dd HH:mm:ss.S", "target.type", "string"));
      for (int millis = 0; millis < 1000; millis++) {
        Struct row = new Struct(schema).put("ts", new java.util.Date(1_671_079_781_000L + millis));
        print("times", converter.apply(new SourceRecord(null, null, "topic", schema, row)), Map.of());
      }
    }
  }

  static void follow(URI database) {
    String[] login = database.getUserInfo().split(":", 2);
    Properties properties = new Properties();
    properties.putAll(Map.of(
        "name", "test", "topic.prefix", "test", "plugin.name", "pgoutput", "skipped.operations", "none",
        "connector.class", "io.debezium.connector.postgresql.PostgresConnector",
        "offset.storage", "org.apache.kafka.connect.storage.MemoryOffsetBackingStore", "bootstrap.servers", "127.0.0.1:1"));
    properties.putAll(Map.of(
        "database.hostname", database.getHost(), "database.port", String.valueOf(database.getPort()),
        "database.dbname", database.getPath().substring(1), "database.user", login[0], "database.password", login[1]));
    var flatten = new ExtractNewRecordState<SourceRecord>();
    flatten.configure(Map.of("delete.tombstone.handling.mode", "rewrite-with-tombstone"));
    DebeziumEngine.create(Connect.class).using(properties).notifying((ChangeEvent<SourceRecord, SourceRecord> event) -> {
      SourceRecord flat = flatten.apply(event.value());
      if (flat != null) {
        print("flat", flat, Map.of());
        print("flat without schemas", flat, Map.of("schemas.enable", "false"));
      }
      print("whole without schemas", event.value(), Map.of("schemas.enable", "false"));
      print("whole", event.value(), Map.of());
    }).build().run();
  }

  static void print(String form, SourceRecord record, Map<String, String> settings) {
    try (JsonConverter converter = new JsonConverter()) {
      converter.configure(settings, false);
      Map<String, Object> line = new HashMap<>();
      line.put("form", form);
      line.put("key", converter.fromConnectData(record.topic(), record.keySchema(), record.key()));
      line.put("value", converter.fromConnectData(record.topic(), record.valueSchema(), record.value()));
      System.out.println(MAPPER.writeValueAsString(line));
    } catch (java.io.IOException e) {
      throw new java.io.UncheckedIOException(e);
    }
  }
}
