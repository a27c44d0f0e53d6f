-- All that takes a superuser. Run it once, with psql.
\getenv password CRUX_DATABASE_PASSWORD
CREATE ROLE crux LOGIN PASSWORD :'password';
CREATE DATABASE crux OWNER crux;
\connect crux
CREATE EXTENSION vector;
