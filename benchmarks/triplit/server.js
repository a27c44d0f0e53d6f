// Triplit's server, assembled as its own createServer does, which cannot be kept to loopback.
import { serve } from "@hono/node-server";
import { createNodeWebSocket } from "@hono/node-ws";
import { SQLiteKVStore } from "@triplit/db/storage/sqlite";
import { createTriplitHonoServer } from "@triplit/server/hono";
import Database from "better-sqlite3";
import { Hono } from "hono";

const [path, port] = process.argv.slice(2);
const database = new Database(path);
const storage = new SQLiteKVStore(database);
// Equal durability: Triplit's own setting, NORMAL, does not sync a commit.
database.pragma("synchronous = FULL");

const app = new Hono();
const { injectWebSocket, upgradeWebSocket } = createNodeWebSocket({ app });
// By default it prints every message, which no other side pays for.
const logHandler = { log() {}, startSpan() {}, endSpan() {}, recordMetric() {} };
const options = { storage, logHandler, jwtSecret: process.env.JWT_SECRET };
await createTriplitHonoServer(options, upgradeWebSocket, console.error, app);
injectWebSocket(serve({ fetch: app.fetch, hostname: "127.0.0.1", port: Number(port) }));
