"""One fit across MPI ranks: their group, which nodes each one owns, and the ghosts that it borrows."""
