"""The JDK's own TLS, which is Java code: its classes are rewritten as the JVM reads them from its image."""
