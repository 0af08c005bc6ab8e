// naga includes this too, and uses nothing from it.
