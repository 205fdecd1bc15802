CREATE USER analyst@localhost;
GRANT SELECT ON orders TO analyst@localhost;
GRANT SELECT ON products TO analyst@localhost;
GRANT SELECT (id, name, country, created_at) ON customers TO analyst@localhost;

-- Runs a query as the analyst, and then selects a mark with its error number.
DELIMITER //
CREATE PROCEDURE outcome(query text) SQL SECURITY INVOKER
BEGIN
    DECLARE number integer DEFAULT 0;
    DECLARE message text;
    DECLARE CONTINUE HANDLER FOR SQLEXCEPTION GET DIAGNOSTICS CONDITION 1 number = MYSQL_ERRNO, message = MESSAGE_TEXT;
    EXECUTE IMMEDIATE query;
    -- Access is also denied to a column that does not exist.
    IF number = 1143 AND message NOT REGEXP 'column .(ssn|email). ' THEN
        SET number = 1054;
    END IF;
    SELECT concat('outcome ', number);
END //
DELIMITER ;
GRANT EXECUTE ON PROCEDURE outcome TO analyst@localhost;
