CREATE SEQUENCE numbers;
CREATE ROLE analyst;
GRANT SELECT ON orders, products TO analyst;
GRANT SELECT (id, name, country, created_at) ON customers TO analyst;
CREATE TABLE queries (position serial, hex text);

-- Runs a query as the analyst, and gives its count of rows or its SQLSTATE.
CREATE FUNCTION outcome(query text, conforming text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    returned bigint;
BEGIN
    PERFORM set_config('standard_conforming_strings', conforming, true);
    SET LOCAL ROLE analyst;
    SET LOCAL transaction_read_only = on;
    EXECUTE query;
    GET DIAGNOSTICS returned = ROW_COUNT;
    -- An error undoes the settings above.
    RAISE SQLSTATE 'ZZ001';
EXCEPTION
    WHEN SQLSTATE 'ZZ001' THEN RETURN 'rows ' || returned;
    WHEN OTHERS THEN RETURN SQLSTATE;
END $$;
