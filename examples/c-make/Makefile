CC = gcc
CFLAGS = -O2 -Wall -Werror
OBJ = obj

objects := $(patsubst src/%.c,$(OBJ)/%.o,$(wildcard src/*.c))

greet: $(objects)
	$(CC) -o $@ $^

$(OBJ)/%.o: src/%.c Makefile
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -MMD -MP -c -o $@ $<

-include $(objects:.o=.d)
