// Sequelize connects with its own settings, creates a table, and reflects it.
// @ts-check
const assert = require("node:assert/strict");
const fs = require("node:fs");
const { Sequelize, DataTypes } = require("sequelize");

/** @returns {Promise<void>} */
async function main() {
  const { PGHOST: host, PGPORT, PGUSER: username, PGPASSWORD: password, PGDATABASE: database } = process.env;
  const ssl = { ca: fs.readFileSync(String(process.env.PGSSLROOTCERT)), host };
  const connection = { host, port: Number(PGPORT), username, password, database, dialectOptions: { ssl } };
  const sequelize = new Sequelize({ ...connection, dialect: "postgres", logging: false });
  const Note = sequelize.define("note", { title: { type: DataTypes.STRING, unique: true } }, { schema: "shop" });
  await Note.sync();
  await Note.upsert({ title: "a" });
  assert.equal(await Note.count({ where: { title: "a" } }), 1);
  const columns = await sequelize.getQueryInterface().describeTable("notes", { schema: "shop" });
  assert.equal(columns.id.primaryKey, true);
  await sequelize.close();
}

main();
