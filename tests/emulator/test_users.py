import snowflake.connector

CONTEXT = "SELECT CURRENT_ROLE(), CURRENT_SCHEMA(), CURRENT_WAREHOUSE(), HOUR(CURRENT_TIMESTAMP())"


def test_a_users_settings_begin_their_new_sessions(account, sql):
    sql("""CREATE USER loader PASSWORD = 'x' DEFAULT_ROLE = etl DEFAULT_NAMESPACE = lab.s;
        ALTER USER loader SET TIMEZONE = 'Asia/Tokyo' DEFAULT_WAREHOUSE = 'wh'""")
    with account.serve() as params, snowflake.connector.connect(**params | {"user": "loader"}) as connection:
        cursor = connection.cursor()
        assert cursor.execute(CONTEXT).fetchone() == ("ETL", "S", "WH", 9)
        assert cursor.execute("SHOW PARAMETERS LIKE 'timezone'").fetchone()[3] == "USER"
    assert sql(CONTEXT) == [("ACCOUNTADMIN", "S", None, 16)]


def test_a_user_alters_their_own_settings(account, sql):
    def hour():
        return account.connect().cursor().execute(CONTEXT).fetchone()[3]

    sql("ALTER USER SET TIMEZONE = 'UTC'")
    assert hour() == 0
    sql("ALTER USER admin UNSET TIMEZONE")
    assert hour() == 16


def test_show_users_gives_their_properties(sql):
    sql("CREATE USER loader PASSWORD = 'x' EMAIL = 'a@example.com' DISABLED = TRUE NETWORK_POLICY = office")
    assert sql('SHOW USERS ->> SELECT "name", "email", "disabled", "has_password" FROM $1') == [
        ("ADMIN", None, "false", "false"),
        ("LOADER", "a@example.com", "true", "true"),
    ]
    assert sql("SHOW PARAMETERS LIKE 'network_policy' IN USER loader")[0][:2] == ("NETWORK_POLICY", "OFFICE")
    assert sql('SHOW GRANTS TO USER admin ->> SELECT "role" FROM $1') == [("ACCOUNTADMIN",)]
