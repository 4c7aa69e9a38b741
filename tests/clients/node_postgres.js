// A pool whose connections upsert one row and place orders, with untyped parameters.
// @ts-check
const assert = require("node:assert/strict");
const fs = require("node:fs");
const { Pool } = require("pg");

/** @returns {Promise<void>} */
async function main() {
  const ca = fs.readFileSync(String(process.env.PGSSLROOTCERT));
  const pool = new Pool({ max: 4, ssl: { ca, host: process.env.PGHOST } });
  const place = `WITH c AS (INSERT INTO shop.customers (name) VALUES ($1)
      ON CONFLICT (name) DO UPDATE SET tier = 'gold' RETURNING id)
    INSERT INTO shop.orders (customer, amount) SELECT id, unnest($2::numeric[]) FROM c`;
  await Promise.all(Array.from({ length: 20 }, () => pool.query(place, ["new", [1, 0.5]])));
  assert.deepEqual((await pool.query("TABLE shop.spent")).rows, [{ name: "new", total: "30.00" }]);
  await assert.rejects(pool.query(place, ["new", [0]]), { code: "23514", table: "orders" });
  await pool.end();
}

main();
