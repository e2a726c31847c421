-- Notes from last week
SELECT * FROM clicks WHERE page = <the page from the ticket>;
