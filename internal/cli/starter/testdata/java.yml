# yaml-language-server: $schema=ingot.schema.json
# `ingot run` runs the jobs whose files have changed, and `ingot plan` says why.
jobs:
  checksum:
    image: maven:3-eclipse-temurin-21
    workdir: checksum
    # The job sees only these files, so an edit to any other runs nothing.
    inputs: [checksum]
    # These folders stay warm from run to run.
    caches:
      maven: {path: /root/.m2, sharing: locked}
    steps:
      - run: mvn --batch-mode verify
        # A step that uses the network runs every time, unless it says how long it may be reused.
        reuse: 24h

  plain:
    image: maven:3-eclipse-temurin-8
    workdir: plain
    inputs: ['plain/**/{pom.xml,src}']
    caches:
      maven: {path: /root/.m2, sharing: locked}
    steps:
      - run: mvn --batch-mode verify
        reuse: 24h
    reports: {junit: plain/**/target/*-reports/TEST-*.xml}

  wrapped:
    image: eclipse-temurin:17
    workdir: wrapped
    inputs: ['wrapped/**/{pom.xml,src}', wrapped/.mvn, wrapped/mvnw*]
    caches:
      maven: {path: /root/.m2, sharing: locked}
    steps:
      - run: bash ./mvnw --batch-mode verify
        reuse: 24h

  gradle:
    image: gradle:jdk25
    workdir: gradle
    inputs: ['gradle/**/{*.gradle,*.gradle.kts,gradle.*,src}']
    env: {GRADLE_USER_HOME: /cache/gradle}
    caches:
      gradle: {path: /cache/gradle, sharing: locked}
    steps:
      - run: gradle --no-daemon build
        reuse: 24h
    reports: {junit: gradle/**/build/test-results/**/*.xml}

  older:
    image: eclipse-temurin:17
    workdir: older
    inputs: ['older/**/{*.gradle,*.gradle.kts,gradle.*,src}', older/gradle, older/gradlew*, older/.editorconfig]
    env: {GRADLE_USER_HOME: /cache/gradle}
    caches:
      gradle: {path: /cache/gradle, sharing: locked}
    steps:
      - run: bash ./gradlew --no-daemon build
        reuse: 24h

  toolchain:
    image: gradle:jdk23
    workdir: toolchain
    inputs: ['toolchain/**/{*.gradle,*.gradle.kts,gradle.*,src}']
    env: {GRADLE_USER_HOME: /cache/gradle}
    caches:
      gradle: {path: /cache/gradle, sharing: locked}
    steps:
      - run: gradle --no-daemon build
        reuse: 24h
# skipped: the Gradle project in "phone" needs an image with the Android SDK
