// Names the process. From Node 24 on, --title comes too early to last.
process.title = 'watched';
