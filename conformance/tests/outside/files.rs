//! The files catalog: its layout, and files as people save them.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array, StringArray};
use lakegate_conformance::{Gateway, Result, rows, write_parquet};
use tempfile::TempDir;
use tokio_postgres::Client;

crate::trials!(
    folders_are_schemas_or_tables,
    files_of_one_table_may_differ,
    csv_reads_alike_however_it_was_saved,
    doubtful_text_is_an_error_that_names_the_cause,
    options_settle_what_is_ambiguous,
    json_lines_keep_their_structure,
    a_late_surprise_is_an_error,
    other_table_formats_are_refused,
);

/// A catalog `c` over a folder of its own.
struct Lake {
    folder: TempDir,
    client: Client,
    _gateway: Gateway,
}

impl Lake {
    async fn start(options: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().display();
        let gateway = Gateway::with_config(&format!(
            "[catalogs.c]\ntype = 'files'\npath = '{path}'\n{options}"
        ))?;
        Ok(Self { folder, client: gateway.target.connect().await?, _gateway: gateway })
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) -> Result {
        let path = self.folder.path().join(path);
        std::fs::create_dir_all(path.parent().ok_or("no folder")?)?;
        Ok(std::fs::write(path, content)?)
    }

    fn parquet(&self, path: &str, columns: &[(&str, ArrayRef)]) -> Result {
        write_parquet(&self.folder.path().join(path), columns)
    }

    async fn read(&self, table: &str) -> Result<Vec<String>> {
        rows(&self.client, &format!("SELECT * FROM c.{table} ORDER BY 1")).await
    }

    async fn columns(&self, table: &str) -> Result<String> {
        let statement = self.client.prepare(&format!("SELECT * FROM c.{table}")).await?;
        let columns = statement.columns().iter().map(|c| format!("{} {}", c.name(), c.type_()));
        Ok(columns.collect::<Vec<_>>().join(", "))
    }

    async fn fails(&self, table: &str, words: &str) -> Result {
        let outcome = self.client.simple_query(&format!("SELECT * FROM c.{table}")).await;
        let error = outcome.err().ok_or(format!("{table} was read"))?;
        let message = error.as_db_error().ok_or("no message")?.message();
        assert!(message.contains(words), "{message}");
        Ok(())
    }
}

fn int(value: i32) -> ArrayRef {
    Arc::new(Int32Array::from(vec![value]))
}

fn text(value: &str) -> ArrayRef {
    Arc::new(StringArray::from(vec![value]))
}

async fn folders_are_schemas_or_tables() -> Result {
    let lake = Lake::start("").await?;
    for (path, table, row) in [
        ("one.parquet", "public.one", "1"),
        ("flat/no-extension", "public.flat", "1"),
        ("spark.parquet/part-0.snappy.parquet", "public.spark", "1"),
        ("dated/2024/01/a.parquet", "public.dated", "1"),
        ("keyed/day=2024-01-02/n=07/s=a%2Fb/a.parquet", "public.keyed", "1 2024-01-02 7 a/b"),
        ("public/inner/a.parquet", "public.inner", "1"),
        ("shop/orders/deep/er/a.parquet", "shop.orders", "1"),
    ] {
        lake.parquet(path, &[("id", int(1))])?;
        assert_eq!(lake.read(table).await?, [row], "{path}");
    }
    for path in ["flat/README.md", "flat/_SUCCESS", "flat/.a.crc", "flat/_temporary/a.parquet"] {
        lake.write(path, "not data")?;
    }
    assert_eq!(lake.read("public.flat").await?, ["1"]);
    assert_eq!(lake.columns("public.keyed").await?, "id int4, day date, n int8, s text");
    lake.fails("public.shop", "does not exist").await?;
    lake.fails("\"shop/..\".one", "does not exist").await?;

    lake.write("one.csv", "id\n2\n")?;
    lake.fails("public.one", "are both public.one").await?;
    assert_eq!(lake.read("public.\"one.csv\"").await?, ["2"]);
    Ok(())
}

async fn files_of_one_table_may_differ() -> Result {
    let lake = Lake::start("").await?;
    let big: ArrayRef = Arc::new(Int64Array::from(vec![1 << 40]));
    lake.parquet("t/a.parquet", &[("id", int(1)), ("old", text("o"))])?;
    lake.parquet("t/b.parquet", &[("new", text("n")), ("ID", big)])?;
    assert_eq!(lake.columns("public.t").await?, "id int8, old text, new text");
    assert_eq!(lake.read("public.t").await?, ["1 o NULL", "1099511627776 NULL n"]);
    lake.parquet("t/c.parquet", &[("id", text("x"))])?;
    lake.fails("public.t", "t/c.parquet\", but bigint").await?;
    lake.write("t/c.parquet", "PAR1 cut short")?;
    lake.fails("public.t", "t/c.parquet\" is not a valid Parquet file").await?;

    lake.write("u/a.csv", "id,note\n1,2\n")?;
    lake.write("u/b.csv", "note;id\nx;2.5\n")?;
    assert_eq!(lake.columns("public.u").await?, "id numeric, note text");
    assert_eq!(lake.read("public.u").await?, ["1 2", "2.5 x"]);
    lake.write("u/manifest.json", "{}")?;
    lake.fails("public.u", "manifest.json\" is JSON, but").await
}

async fn csv_reads_alike_however_it_was_saved() -> Result {
    let lake = Lake::start("").await?;
    let clean = "id,zip,note,day\n1,01234,\"a\"\"b\",2024-02-29\n2,99999,,\n";
    for saved in [
        clean.to_owned(),
        format!("\u{feff}{clean}"),
        format!("sep=;\n{}", clean.replace(',', ";")),
        clean.trim_end().to_owned(),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', "\n\n"),
        clean.replace('\n', ",\n"),
        clean.replace('\n', "\n  \n"),
        clean.replace(',', ", "),
        clean.replace(',', ";"),
        clean.replace(',', "\t"),
    ] {
        lake.write("t.csv", &saved)?;
        assert_eq!(lake.columns("public.t").await?, "id int8, zip text, note text, day date");
        let expected = ["1 01234 a\"b 2024-02-29", "2 99999 NULL NULL"];
        assert_eq!(lake.read("public.t").await?, expected, "{saved:?}");
    }
    lake.write("t.csv", "id;note\n1;\"two\nlines; a, b\"\n2;\"\"\n")?;
    assert_eq!(lake.read("public.t").await?, ["1 two\nlines; a, b", "2 "]);
    Ok(())
}

async fn doubtful_text_is_an_error_that_names_the_cause() -> Result {
    let lake = Lake::start("").await?;
    let cases: [(&str, &[u8], &str); 10] = [
        ("j.csv", b"", "j.csv\" is empty"),
        ("a.csv", b"a,b\n1,\"x\n2,y\n", "a.csv\": line 2: a quote is never closed"),
        ("b.csv", b"a,b\n1,x\n2\n", "line 3: it has 1 field, but the first line has 2"),
        ("c.csv", b"Report\na, b\ny, x\n", "line 2: it has 2 fields"),
        ("d.csv", b"Report,\na,b\nx,y\n", "leaves columns unnamed"),
        ("e.csv", b"1,x\n2,y\n", "looks like a row"),
        ("f.csv", b"a,b\n1,caf\xe9\n", "line 2: it is not valid UTF-8"),
        ("g.csv", b"a\0\n\0", "UTF-16"),
        ("h.json", b"[\n{\"a\": 1},\n2]\n", "line 3: invalid JSON"),
        ("i.jsonl", b"{\"a\": 1}\n{\"a\": ", "line 2: invalid JSON"),
    ];
    for (name, content, words) in cases {
        lake.write(name, content)?;
        lake.fails(&format!("public.{}", &name[..1]), words).await?;
    }
    Ok(())
}

async fn options_settle_what_is_ambiguous() -> Result {
    let options = r#"
        [catalogs.c.tables.t]
        format = "csv"
        skip_rows = 1
        columns = ["id", "price", "day"]
        types = { id = "text", price = "numeric(6,2)" }
        null = "n/a"
        date_format = "%d.%m.%Y"
        decimal_comma = true
    "#;
    let lake = Lake::start(options).await?;
    lake.write("t/export.txt", "Report\n1;1,5;01.02.2024\n2;n/a;n/a\n")?;
    assert_eq!(lake.columns("public.t").await?, "id text, price numeric, day date");
    assert_eq!(lake.read("public.t").await?, ["1 1.50 2024-02-01", "2 NULL NULL"]);
    Ok(())
}

async fn json_lines_keep_their_structure() -> Result {
    let lake = Lake::start("").await?;
    lake.write("t/a.jsonl", r#"{"id": 1, "tags": [], "user": {"name": "é\n"}, "any": 1}"#)?;
    lake.write(
        "t/b.jsonl",
        r#"{"tags": ["x"], "id": 2, "user": {"age": 3}, "any": "1", "no": null}"#,
    )?;
    let columns = "id int8, tags _text, user jsonb, any json, no text";
    assert_eq!(lake.columns("public.t").await?, columns);
    let expected = [
        r#"1 {} {"age": null, "name": "é\n"} 1 NULL"#,
        r#"2 {x} {"age": 3, "name": null} "1" NULL"#,
    ];
    assert_eq!(lake.read("public.t").await?, expected);
    Ok(())
}

async fn a_late_surprise_is_an_error() -> Result {
    let lake = Lake::start("").await?;
    let filler = "x".repeat(1000);
    lake.write("a.csv", format!("id,note\n{}oops,x\n", format!("1,{filler}\n").repeat(5000)))?;
    lake.fails("public.a", "line 5002: column \"id\": \"oops\" is not a valid bigint").await?;
    lake.write("b.jsonl", format!("{{\"a\": \"{filler}\"}}\n").repeat(5000) + "{\"b\": 1}")?;
    lake.fails("public.b", "line 5001: the key \"b\"").await
}

async fn other_table_formats_are_refused() -> Result {
    let lake = Lake::start("").await?;
    for (table, marker, words) in [
        ("d", "_delta_log/0.json", "Delta Lake"),
        ("h", ".hoodie/hoodie.properties", "Hudi"),
        ("i", "metadata/v1.metadata.json", "Iceberg"),
    ] {
        lake.parquet(&format!("{table}/data/a.parquet"), &[("id", int(1))])?;
        lake.write(&format!("{table}/{marker}"), "{}")?;
        lake.fails(&format!("public.{table}"), words).await?;
        lake.fails(&format!("{table}.data"), "does not exist").await?;
    }
    Ok(())
}
