# UNITS files to compile, for each of which the compiler needs about 2.4 MiB more with each of BLOCKS.
all: $(addprefix unit,$(shell seq $(UNITS)))

unit%:
	@gcc -S -o /dev/null -Wall -Werror -DTEXT='$(foreach _,$(shell seq $(BLOCKS)),BLOCK)' table.c
