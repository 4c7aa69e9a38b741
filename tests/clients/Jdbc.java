import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;

/** Batches, generated keys, a fetch size and metadata. */
class Jdbc {
    public static void main(String[] arguments) throws SQLException {
        String url = "jdbc:postgresql://127.0.0.1:" + System.getenv("PGPORT") + "/freshet?sslmode=require";
        try (Connection connection = DriverManager.getConnection(url, "freshet", System.getenv("PGPASSWORD"))) {
            connection.setAutoCommit(false);
            connection.setTransactionIsolation(Connection.TRANSACTION_SERIALIZABLE);
            PreparedStatement insert = connection.prepareStatement(
                    "INSERT INTO shop.orders (customer, amount) VALUES (?, ?)", new String[] {"id"});
            for (int order = 0; order < 4; order++) {
                insert.setInt(1, order % 2 + 1);
                insert.setBigDecimal(2, new BigDecimal("1.5"));
                insert.addBatch();
            }
            insert.executeBatch();
            expect("1 2 3 4", insert.getGeneratedKeys(), "id");
            connection.commit();

            Statement query = connection.createStatement();
            query.setFetchSize(1);
            expect("3.00 3.00", query.executeQuery("TABLE shop.spent"), "total");
            String[] views = {"MATERIALIZED VIEW"};
            expect("spent", connection.getMetaData().getTables(null, "shop", "%", views), "TABLE_NAME");
            expect("NO NO YES", connection.getMetaData().getColumns(null, "shop", "customers", "%"), "IS_NULLABLE");
            expect("customers", connection.getMetaData().getImportedKeys(null, "shop", "orders"), "PKTABLE_NAME");
        }
    }

    static void expect(String expected, ResultSet rows, String column) throws SQLException {
        StringBuilder found = new StringBuilder();
        while (rows.next()) {
            found.append(rows.getString(column)).append(' ');
        }
        if (!found.toString().trim().equals(expected)) {
            throw new AssertionError(column + ": expected " + expected + ", found " + found);
        }
    }
}
