// Snowflake's JavaScript API for stored procedures. Evaluates to a function that runs one call.
(() => {
  const { $request, $unsupported, $now, $random, $zone, $formatNumber, $dateParts } = globalThis;
  for (const name of Object.keys(globalThis)) if (name.startsWith("$")) delete globalThis[name];
  const { parse, stringify } = JSON;

  // The account's clock and seeded random numbers, so that a run can be repeated.
  const RealDate = Date;
  globalThis.Date = new Proxy(RealDate, {
    apply: () => new RealDate($now()).toString(),
    construct: (target, given, derived) => Reflect.construct(target, given.length ? given : [$now()], derived),
  });
  RealDate.now = () => Math.floor($now());
  Math.random = () => $random();

  for (const digit of "123456789") { // V8 has these, and undefined would pass for the body's mistake
    Object.defineProperty(RegExp, `$${digit}`, { get: () => $unsupported(`RegExp.$${digit} in JavaScript`) });
  }

  // QuickJS has no locales, and would give other text than Snowflake without complaint.
  const settings = (locales, options) => ({
    ...parse(stringify(options ?? {})), locale: String([locales].flat()[0] ?? "en-US").toLowerCase(),
  });
  const numberText = (value, given) =>
    parse($formatNumber(stringify([Object.is(value, -0) ? "-0" : String(value), given])));
  const dateParts = (time, given, method) => {
    if (Number.isNaN(time)) throw new RangeError("Invalid time value");
    return parse($dateParts(stringify([time, { timeZone: $zone(), ...given }, method])));
  };
  const joined = (parts) => parts.map((part) => part.value).join("");
  for (const owner of [Number, BigInt]) {
    owner.prototype.toLocaleString = function (...given) {
      return numberText(this.valueOf(), settings(...given));
    };
  }
  for (const name of ["toLocaleString", "toLocaleDateString", "toLocaleTimeString"]) {
    RealDate.prototype[name] = function (...given) {
      return Number.isNaN(+this) ? "Invalid Date" : joined(dateParts(+this, settings(...given), name));
    };
  }
  const partial = (name, members) => new Proxy(members, {
    get(target, key) {
      const known = key in target || typeof key === "symbol" || key === "toJSON";
      return known ? target[key] : $unsupported(`${name}.${key} in JavaScript`);
    },
  });
  globalThis.Intl = partial("Intl", {
    NumberFormat: function (...given) {
      const chosen = settings(...given);
      const format = (value) => numberText(typeof value === "bigint" ? value : Number(value), chosen);
      return partial("Intl.NumberFormat", { format });
    },
    DateTimeFormat: function (...given) {
      const chosen = settings(...given);
      const formatToParts = (date = Date.now()) => dateParts(+new RealDate(Number(date)), chosen, "format");
      const resolvedOptions = () => {
        formatToParts(); // it refuses a locale that would not resolve to ours
        return partial("resolvedOptions()", { locale: "en-US", timeZone: chosen.timeZone ?? $zone() });
      };
      const format = (date) => joined(formatToParts(date));
      return partial("Intl.DateTimeFormat", { format, formatToParts, resolvedOptions });
    },
  });

  class SfDate extends RealDate {
    #cell;
    constructor(cell) {
      super(cell.seconds * 1000 + Math.floor(cell.nanoseconds / 1e6));
      this.#cell = cell;
    }
    getEpochSeconds() { return Math.floor(this.getTime() / 1000); }
    getNanoSeconds() { return this.getUTCMilliseconds() * 1e6 + (this.#cell.nanoseconds % 1e6); }
    getScale() { return this.#cell.scale; }
    getTimezone() { return this.#cell.offset; }
    static typeOf(date) { return date.#cell.type; }
  }

  const SEMI_STRUCTURED = ["VARIANT", "OBJECT", "ARRAY"];

  function fromSql(type, cell) {
    if (cell === null) return null;
    if (typeof cell === "object") return new SfDate(cell);
    if (type === "NUMBER" || type === "FLOAT") return Number(cell);
    if (type === "BOOLEAN") return cell === "true";
    if (type === "BINARY") return Uint8Array.from(cell.match(/../g) ?? [], (pair) => parseInt(pair, 16));
    return SEMI_STRUCTURED.includes(type) ? parse(cell) : cell;
  }

  // Undefined for what SQL has no scalar for.
  function toSql(value) {
    if (value === null) return null;
    if (typeof value === "number" || typeof value === "bigint") return ["number", String(value)];
    if (typeof value === "string" || typeof value === "boolean") return ["plain", value];
    if (value instanceof Uint8Array) return ["binary", [...value]];
    if (value instanceof SfDate) {
      return ["instant", value.getEpochSeconds(), value.getNanoSeconds(), SfDate.typeOf(value)];
    }
  }

  function returned(value, type) {
    if (value === undefined) return null;
    if (SEMI_STRUCTURED.includes(type)) return ["json", stringify(value) ?? "null"];
    if (value === null) return null;
    if (type === "VARCHAR") return ["plain", String(value)];
    if (type === "BOOLEAN") return ["plain", Boolean(value)];
    if (type === "FLOAT") return toSql(Number(value));
    if (value instanceof RealDate && !(value instanceof SfDate)) {
      return ["instant", Math.floor(value / 1000), value.getUTCMilliseconds() * 1e6, type];
    }
    return toSql(value) ?? ["plain", String(value)];
  }

  const failures = new WeakSet();

  function failure(method, message, code = 100183, state = "P0000") {
    const error = Object.assign(new Error(message), { code, state, stackTraceTxt: `At ${method}` });
    failures.add(error);
    return error;
  }

  const SQL_TYPES = { NUMBER: "FIXED", FLOAT: "REAL", VARCHAR: "TEXT" };
  const JS_TYPES = {
    NUMBER: "number", FLOAT: "number", VARCHAR: "string", BOOLEAN: "boolean", BINARY: "binary",
    VARIANT: "json", OBJECT: "json", ARRAY: "json",
  };

  // What statements and result sets both tell.
  class Described {
    #outcome;
    constructor(outcome) { this.#outcome = outcome; }
    static position(columns, key) {
      const index = typeof key === "number" ? key - 1 : columns.findIndex((column) => column.name === key);
      if (!columns[index]) throw failure("getColumn", `Given column name/index does not exist: ${key}`);
      return index;
    }
    #column(key) {
      const { columns } = this.#outcome();
      return columns[Described.position(columns, key)];
    }
    #count(what) {
      const { columns, rows } = this.#outcome();
      return Number(rows[0]?.[columns.findIndex((column) => column.name === `number of ${what}`)] ?? 0);
    }
    getColumnCount() { return this.#outcome().columns.length; }
    getColumnName(key) { return this.#column(key).name; }
    getColumnScale(key) { return this.#column(key).scale; }
    getColumnSqlType(key) { return SQL_TYPES[this.#column(key).type] ?? this.#column(key).type; }
    getColumnType(key) { return JS_TYPES[this.#column(key).type] ?? "date"; }
    getNumDuplicateRowsUpdated() { return this.#count("multi-joined rows updated"); }
    getNumRowsAffected() { return this.#outcome().affected; }
    getNumRowsDeleted() { return this.#count("rows deleted"); }
    getNumRowsInserted() { return this.#count("rows inserted"); }
    getNumRowsUpdated() { return this.#count("rows updated"); }
    getQueryId() { return this.#outcome().queryId; }
    getRowCount() { return this.#outcome().rows.length; }
    isColumnNullable() { return $unsupported("isColumnNullable in JavaScript"); }
    static {
      const kinds = {
        Text: /VARCHAR/, Array: /ARRAY/, Binary: /BINARY/, Boolean: /BOOLEAN/, Date: /DATE/,
        Number: /NUMBER|FLOAT/, Object: /OBJECT/, Time: /TIME$/, Timestamp: /TIMESTAMP/, Variant: /VARIANT/,
      };
      for (const [kind, pattern] of Object.entries(kinds)) {
        this.prototype[`isColumn${kind}`] = function (key) { return pattern.test(this.#column(key).type); };
      }
    }
  }

  class ResultSet extends Described {
    #outcome;
    #row = -1;
    constructor(outcome) {
      super(() => outcome);
      this.#outcome = outcome;
    }
    next() {
      if (this.#row + 1 >= this.#outcome.rows.length) return false;
      if (++this.#row === 0) {
        for (const { name } of this.#outcome.columns) {
          if (name in this) continue;
          Object.defineProperty(this, name, { enumerable: true, get: () => this.getColumnValue(name) });
        }
      }
      return true;
    }
    #cell(key) {
      const { columns, rows } = this.#outcome;
      if (this.#row < 0) {
        throw failure("ResultSet.getColumnValue", "ResultSet is empty or not prepared, call next() first.");
      }
      const index = Described.position(columns, key);
      return [columns[index].type, rows[this.#row][index]];
    }
    getColumnValue(key) { return fromSql(...this.#cell(key)); }
    getColumnValueAsString(key) {
      const [type, cell] = this.#cell(key);
      return SEMI_STRUCTURED.includes(type) ? stringify(parse(cell)) : (cell?.text ?? String(cell));
    }
  }

  class Statement extends Described {
    #request;
    #outcome;
    constructor(command) {
      super(() => {
        if (!this.#outcome) throw failure("Statement", "Statement is not executed yet.");
        return this.#outcome;
      });
      const text = command?.sqlText;
      if (typeof text !== "string" || !text.trim()) {
        throw failure("Snowflake.createStatement", "Invalid SQL: sqlText is missing or empty.");
      }
      const binds = Array.from(command.binds ?? [], (value, index) => {
        const bound = toSql(value);
        if (bound !== undefined) return bound;
        const detail = `Unsupported type for binding argument ${index + 1} ${value}`;
        throw failure("Snowflake.createStatement", `Invalid binds argument. Error: ${detail}`);
      });
      this.#request = { text, binds };
    }
    execute() {
      const outcome = parse($request(stringify(this.#request)));
      const { error } = outcome;
      if (error) throw failure("Statement.execute", error.message, error.code, error.state);
      this.#outcome = outcome;
      return new ResultSet(outcome);
    }
    getSqlText() { return this.#request.text; }
  }

  const LOG_LEVELS = ["off", "trace", "debug", "info", "warn", "error", "fatal"];
  globalThis.snowflake = {
    createStatement: (command) => new Statement(command),
    execute: (command) => new Statement(command).execute(),
    log(level) {
      if (!LOG_LEVELS.includes(String(level).toLowerCase())) throw new Error(`Invalid log level: ${level}`);
    },
    addEvent() {},
    setSpanAttribute() {},
  };

  return (text) => {
    const { name, body, arguments: given, returns } = parse(text);
    try {
      const values = Object.values(given).map(([type, cell]) => (cell === null ? undefined : fromSql(type, cell)));
      const procedure = new Function(...Object.keys(given), body);
      return stringify({ value: returned(procedure(...values), returns) });
    } catch (error) {
      if (failures.has(error)) {
        const message = `Execution error in stored procedure ${name}:\n${error.message}\n${error.stackTraceTxt}`;
        return stringify({ code: 100183, error: message });
      }
      return stringify({ code: 100132, error: `JavaScript execution error: Uncaught ${error} in ${name}` });
    }
  };
})();
