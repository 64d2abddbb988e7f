//! What the role that serves may do.

use super::Postgres;
use crate::Error;
use crate::store::row::Param;

/// Rows of these are never changed or removed.
const APPEND_ONLY: &str = "trace, anchors, consumed, manifests";

impl Postgres {
    /// Gives a role what a gate needs, and takes away all else that it had here.
    pub fn grant_serving(&self, role: &str) -> Result<(), Error> {
        let quoted = format!("\"{}\"", role.replace('"', "\"\""));
        // `public` is no role, and would mean everyone.
        if !self.is("SELECT true FROM pg_roles WHERE rolname::text = ?", &[role.value()])? {
            return Err(Error::NotFound("role in the database"));
        }
        self.script(&format!(
            "GRANT USAGE ON SCHEMA laas TO {quoted};
             REVOKE ALL ON ALL TABLES IN SCHEMA laas FROM {quoted};
             GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA laas TO {quoted};
             REVOKE UPDATE, DELETE ON {APPEND_ONLY} FROM {quoted};
             REVOKE UPDATE ON payloads FROM {quoted};
             REVOKE INSERT, DELETE ON gate FROM {quoted};
             REVOKE INSERT, UPDATE, DELETE ON version FROM {quoted}"
        ))?;
        match self.could_rewrite(Some(role))? {
            true => Err(Error::Conflict(
                "that role could still rewrite the trace, as an owner, a superuser or a member of either",
            )),
            false => Ok(()),
        }
    }

    /// Whether a role, or else the one that logged in, could change or drop the trace or its anchors, or could
    /// become a role that could.
    pub fn could_rewrite(&self, role: Option<&str>) -> Result<bool, Error> {
        let query = "SELECT true FROM pg_roles AS other, pg_class AS trace, pg_namespace AS home, pg_database AS base
            WHERE trace.oid IN ('laas.trace'::regclass, 'laas.anchors'::regclass)
              AND home.oid = relnamespace AND datname = current_database()
            AND pg_has_role(coalesce(?::text, session_user::text)::name, other.oid, 'MEMBER')
            AND (rolsuper OR rolcreaterole OR other.oid IN (relowner, nspowner, datdba)
                   OR rolname IN ('pg_write_server_files', 'pg_execute_server_program')
                OR has_any_column_privilege(other.oid, trace.oid, 'UPDATE')
                OR has_table_privilege(other.oid, trace.oid, 'DELETE, TRUNCATE, TRIGGER'))";
        self.is(query, &[role.value()])
    }
}
