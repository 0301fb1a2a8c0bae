"""General primitives for bodies: contact, rigid links, forces at a distance and unnamed forces."""
